module: ./replica.ts
topics:
  shop.public.products:
    metadata: debezium
