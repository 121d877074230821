/** The rest of the identity service may have made these tables already, so each step adds only what is missing. */
export const identityTables = `
CREATE SCHEMA IF NOT EXISTS identity;

CREATE TABLE IF NOT EXISTS identity.companies (
  id uuid PRIMARY KEY, type text NOT NULL, name text NOT NULL, slug text NOT NULL, status text NOT NULL
);
ALTER TABLE identity.companies
  ADD IF NOT EXISTS external_talent_tenant_id uuid,
  ADD IF NOT EXISTS sync_source text,
  ADD IF NOT EXISTS description text,
  ADD IF NOT EXISTS logo_file_id uuid,
  ADD IF NOT EXISTS legal_name text,
  ADD IF NOT EXISTS inn text,
  ADD IF NOT EXISTS kpp text,
  ADD IF NOT EXISTS ogrn text,
  ADD IF NOT EXISTS legal_address text,
  ADD IF NOT EXISTS workspace_settings jsonb NOT NULL DEFAULT '{}',
  ADD IF NOT EXISTS suspend_reason text,
  ADD IF NOT EXISTS replica_version bigint,
  ADD IF NOT EXISTS last_synced_at timestamptz,
  ADD IF NOT EXISTS version bigint NOT NULL DEFAULT 0,
  ADD IF NOT EXISTS created_by uuid,
  ADD IF NOT EXISTS updated_by uuid,
  ADD IF NOT EXISTS deleted_at timestamptz;
CREATE UNIQUE INDEX IF NOT EXISTS companies_external_talent_tenant_id_key ON identity.companies (external_talent_tenant_id);
CREATE UNIQUE INDEX IF NOT EXISTS companies_slug_key ON identity.companies (slug);
CREATE INDEX IF NOT EXISTS ix_companies_slug_prefix ON identity.companies (slug COLLATE "C");

-- Room on each page lets an update leave the indexes alone.
CREATE TABLE IF NOT EXISTS identity.users (
  id uuid PRIMARY KEY, type text NOT NULL, first_name text NOT NULL, last_name text NOT NULL,
  phone_number text NOT NULL, status text NOT NULL
) WITH (fillfactor = 80);
ALTER TABLE identity.users
  ADD IF NOT EXISTS external_talent_user_id uuid,
  ADD IF NOT EXISTS company_id uuid REFERENCES identity.companies,
  ADD IF NOT EXISTS middle_name text,
  ADD IF NOT EXISTS email text,
  ADD IF NOT EXISTS email_confirmed_at timestamptz,
  ADD IF NOT EXISTS block_reason text,
  ADD IF NOT EXISTS blocked_at timestamptz,
  ADD IF NOT EXISTS contacts_managed_by text,
  ADD IF NOT EXISTS registered_via text,
  ADD IF NOT EXISTS sync_source text,
  ADD IF NOT EXISTS password_hash text,
  ADD IF NOT EXISTS pin_code_hash text,
  ADD IF NOT EXISTS last_sign_in_at timestamptz,
  ADD IF NOT EXISTS replica_version bigint,
  ADD IF NOT EXISTS last_synced_at timestamptz,
  ADD IF NOT EXISTS version bigint NOT NULL DEFAULT 0,
  ADD IF NOT EXISTS access_version bigint NOT NULL DEFAULT 0,
  ADD IF NOT EXISTS created_by uuid,
  ADD IF NOT EXISTS updated_by uuid,
  ADD IF NOT EXISTS deleted_at timestamptz;
CREATE UNIQUE INDEX IF NOT EXISTS users_external_talent_user_id_key ON identity.users (external_talent_user_id);
CREATE UNIQUE INDEX IF NOT EXISTS ux_users_held_phone ON identity.users (phone_number) WHERE status <> 'Archived';

CREATE TABLE IF NOT EXISTS identity.roles (id uuid PRIMARY KEY, code text NOT NULL);
ALTER TABLE identity.roles
  ADD IF NOT EXISTS company_id uuid REFERENCES identity.companies,
  ADD IF NOT EXISTS permissions text[] NOT NULL DEFAULT '{}';
CREATE INDEX IF NOT EXISTS ix_roles_system ON identity.roles (code) WHERE company_id IS NULL;
INSERT INTO identity.roles (id, code)
SELECT '01980000-0000-7000-8000-00000000d001', 'developer-manager'
WHERE NOT EXISTS (SELECT FROM identity.roles WHERE code = 'developer-manager' AND company_id IS NULL);

CREATE TABLE IF NOT EXISTS identity.role_assignments (
  id uuid PRIMARY KEY, user_id uuid NOT NULL REFERENCES identity.users, role_id uuid NOT NULL REFERENCES identity.roles,
  company_id uuid NOT NULL, scope_type text NOT NULL, status text NOT NULL
);
ALTER TABLE identity.role_assignments
  ADD IF NOT EXISTS project_group_id uuid,
  ADD IF NOT EXISTS project_id uuid,
  ADD IF NOT EXISTS granted_by_user_id uuid,
  ADD IF NOT EXISTS granted_at timestamptz NOT NULL DEFAULT now(),
  ADD IF NOT EXISTS revoked_by_user_id uuid,
  ADD IF NOT EXISTS revoked_at timestamptz,
  ADD IF NOT EXISTS revoke_reason text,
  ADD IF NOT EXISTS version bigint NOT NULL DEFAULT 1,
  ADD IF NOT EXISTS revoked_by_event_id text;
CREATE INDEX IF NOT EXISTS ix_role_assignments_scope ON identity.role_assignments (project_id, company_id)
  WHERE status = 'Active' AND scope_type = 'Project';
CREATE INDEX IF NOT EXISTS ix_role_assignments_active_user ON identity.role_assignments (user_id) WHERE status = 'Active';

CREATE TABLE IF NOT EXISTS identity.refresh_sessions (
  id uuid PRIMARY KEY, user_id uuid NOT NULL REFERENCES identity.users, status text NOT NULL
);
ALTER TABLE identity.refresh_sessions
  ADD IF NOT EXISTS revoked_at timestamptz,
  ADD IF NOT EXISTS revoke_reason text;
CREATE INDEX IF NOT EXISTS ix_refresh_sessions_active_user ON identity.refresh_sessions (user_id) WHERE status = 'Active';

CREATE TABLE IF NOT EXISTS identity.talent_sync_state (
  aggregate_type text NOT NULL, external_id uuid NOT NULL, status text NOT NULL,
  PRIMARY KEY (aggregate_type, external_id)
) WITH (fillfactor = 80);
ALTER TABLE identity.talent_sync_state
  ADD IF NOT EXISTS local_id uuid,
  ADD IF NOT EXISTS last_applied_version bigint,
  ADD IF NOT EXISTS last_event_id text,
  ADD IF NOT EXISTS last_event_at timestamptz,
  ADD IF NOT EXISTS last_error text;

-- The highest version seen of each chessboard project.
CREATE TABLE identity.project_versions (project_id uuid PRIMARY KEY, version bigint NOT NULL);

-- Blocks and unblocks that PIN decided, and PIN's blocks that Talent lifted.
CREATE TABLE identity.user_block_audit (
  id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  user_id  uuid NOT NULL,
  action   text NOT NULL,  -- Blocked, Unblocked, LiftedByTalent
  reason   text,
  actor_id uuid,
  comment  text,
  event_id text,
  at       timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX ix_user_block_audit_user ON identity.user_block_audit (user_id);

-- Where the versions of a new row start. A restore raises it: consumers may remember a row that the backup lacks.
CREATE TABLE identity.version_floor (
  only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  version  bigint NOT NULL
);
INSERT INTO identity.version_floor (version) VALUES (0);
`;
