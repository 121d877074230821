module: ./prices.ts
topologies:
  prices:
    service: http://127.0.0.1:8080
