/** Gives new tables the grants of an old one, so that a worker whose login does not own the schema needs no new grant. */
export const sameGrants = (tables: string) => `
DO $$ DECLARE given record; BEGIN
  FOR given IN SELECT grantee, privilege_type FROM pg_class, aclexplode(relacl) WHERE oid = 'pin_stream.waiting'::regclass LOOP
    EXECUTE format(
      'GRANT %s ON ${tables} TO %s',
      given.privilege_type, CASE given.grantee WHEN 0 THEN 'PUBLIC' ELSE given.grantee::regrole::text END
    );
  END LOOP;
END $$;`;
