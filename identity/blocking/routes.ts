import type { Route } from '../../index.ts';
import { blockUser, unblockUser } from './block-user.ts';

export const userRoutes = Object.entries({ block: blockUser, unblock: unblockUser }).map(([action, change]): Route => ({
  method: 'POST',
  path: `/api/admin/v1/users/:userId/${action}`,
  handle: (context, { params, body }) => change(context, params.userId!, body),
}));
