/** Takes back deletions and archivings, a page to a transaction. Each page looks again under its locks. */
import type { Context } from '../../../index.ts';
import { pagesIn, type Pace } from '../pace.ts';
import { undoCompanies } from './companies.ts';
import { undoArchiving, type Archiving } from './projects.ts';
import type { Deletion } from './selection.ts';
import { undoUsers } from './users.ts';

export interface Mistakes {
  readonly companies: readonly Deletion[];
  readonly projects: readonly Archiving[];
  readonly users: readonly Deletion[];
}

/** Projects go before users, so that a user who lost an assignment to both is published once, with all of them. */
export async function undo({ config }: Context, pace: Pace, { companies, projects, users }: Mistakes) {
  const restored = { companies: 0, projects: 0, users: 0, assignments: 0 };
  const refused: { id: string; holderId: string }[] = [];
  for (const page of pagesIn(companies)) {
    restored.companies += (await pace.page((sql) => undoCompanies(sql, config, page))).rows;
    pace.progress = `${restored.companies} of ${companies.length} companies.`;
  }
  for (const project of projects) {
    const pages = project.userIds.length > 0 ? pagesIn(project.userIds) : [[]];
    for (const page of pages) {
      const done = await pace.page((sql) => undoArchiving(sql, config, project, page, page === pages.at(-1)));
      restored.assignments += done.assignments;
      pace.progress = `${restored.projects} of ${projects.length} projects, ${restored.assignments} assignments.`;
    }
    restored.projects++;
  }
  for (const page of pagesIn(users)) {
    const done = await pace.page((sql) => undoUsers(sql, config, page));
    restored.users += done.rows;
    restored.assignments += done.assignments;
    refused.push(...done.refused);
    pace.progress = `${restored.users} of ${users.length} users.`;
  }
  return { restored, refused };
}
