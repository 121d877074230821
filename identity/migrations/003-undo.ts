export const undoColumns = `
-- Of an Archived row: its status before the deletion, as Talent's later blocks and unblocks would have moved it.
-- Null if the writer that archived it does not know the column.
ALTER TABLE identity.companies ADD IF NOT EXISTS status_after_undo text;
ALTER TABLE identity.users ADD IF NOT EXISTS status_after_undo text;

-- Of an Archived row: the time of the newest deletion that found it Archived already.
ALTER TABLE identity.companies ADD IF NOT EXISTS deleted_again_at timestamptz;
ALTER TABLE identity.users ADD IF NOT EXISTS deleted_again_at timestamptz;

-- The time of a project's last archiving, and the version and time up to which an operator has undone them.
-- From here on, a project that has only had events without a version has the version -1.
ALTER TABLE identity.project_versions
  ADD IF NOT EXISTS archived_at timestamptz,
  ADD IF NOT EXISTS undone_version bigint,
  ADD IF NOT EXISTS undone_through timestamptz;

CREATE INDEX IF NOT EXISTS ix_role_assignments_ended_user ON identity.role_assignments (user_id) WHERE status <> 'Active';
CREATE INDEX IF NOT EXISTS ix_role_assignments_removed_scope ON identity.role_assignments (project_id, revoked_at)
  WHERE status = 'Revoked' AND revoke_reason = 'ScopeResourceRemoved';
`;
