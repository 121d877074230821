import type { FastifyInstance } from 'fastify';
import { blockUser, unblockUser } from '../identity/blocking/block-user.ts';
import { Refusal } from '../identity/blocking/request.ts';
import { identityMigrations } from '../identity/migrations/index.ts';
import type { Worker } from '../topology/worker.ts';
import { HttpError } from './errors.ts';

const STATUS_BY_CODE: Record<Refusal['code'], number> = {
  BAD_REQUEST: 400,
  IDENTITY_PERMISSION_DENIED: 403,
  IDENTITY_USER_NOT_FOUND: 404,
  IDENTITY_USER_ARCHIVED: 409,
};

/** Register it behind the bearer check. A worker whose database is not identity's has no such routes. */
export function userRoutes(app: FastifyInstance, { engine, relay }: Worker): void {
  if (!engine.config.migrations.includes(identityMigrations)) return;
  for (const [action, change] of Object.entries({ block: blockUser, unblock: unblockUser })) {
    app.post<{ Params: { userId: string } }>(`/api/admin/v1/users/:userId/${action}`, async (request) => {
      try {
        const result = await change(engine, request.params.userId, request.body);
        relay.nudge();
        return result;
      } catch (error) {
        throw error instanceof Refusal ? new HttpError(STATUS_BY_CODE[error.code], error.code, error.message) : error;
      }
    });
  }
}
