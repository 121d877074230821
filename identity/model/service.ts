/** Stamped into `created_by` and `updated_by` of every row that the worker writes. */
export const SERVICE_ID = '01980000-0000-7000-8000-000000000001';
