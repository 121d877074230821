module: ./orders.ts
topologies:
  orders:
    waitDelays: [30s, 5m]
