module: ./transfers.ts
