module: ./checkout.ts
