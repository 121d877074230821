module: ./windows.ts
