\echo Use "CREATE EXTENSION ckptd" to load this file. \quit

-- This fails if somebody has made the schema first, and so could have put operators in it.
CREATE SCHEMA ckptd;
SET LOCAL search_path = ckptd, pg_temp;

-- The numbers are those of enum document. Each call asks the daemon afresh.
CREATE FUNCTION document(integer) RETURNS text
AS 'MODULE_PATHNAME', 'ckptd_document' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE FUNCTION as_time(usec bigint) RETURNS timestamptz LANGUAGE sql IMMUTABLE
RETURN pg_catalog.to_timestamp(usec / 1e6);

CREATE FUNCTION as_interval(usec bigint) RETURNS interval LANGUAGE sql IMMUTABLE
RETURN usec * interval '1 microsecond';

-- Of a path such as base/5/16384.1. It is null for another database's, and before its commit.
CREATE FUNCTION relation_in(path text) RETURNS regclass LANGUAGE sql STABLE
RETURN (
    SELECT pg_filenode_relation(coalesce(part[1], '0')::oid, part[3]::oid)
    FROM regexp_match(path, '(?:pg_tblspc/(\d+)/[^/]+|base)/(\d+)/(\d+)[^/]*$') AS part
    JOIN pg_database ON oid = part[2]::oid AND datname = current_database());

CREATE VIEW status AS
SELECT name, policy, paused, role, explanation, phase,
       (checkpoint ->> 'progress')::float8 AS checkpoint_progress,
       backlog_bytes, drained_bytes, replay_bytes,
       as_interval((commits ->> 'p99_usec')::bigint) AS wal_flush_p99,
       stall ->> 'verdict' AS stall_verdict, devices, waits
FROM jsonb_to_record(document(0)::jsonb) AS (
    name text, policy text, paused boolean, role text, explanation text, phase text,
    checkpoint jsonb, backlog_bytes bigint, drained_bytes bigint, replay_bytes bigint,
    commits jsonb, stall jsonb, devices jsonb, waits jsonb);

CREATE VIEW backlog AS
SELECT relation_in(path) AS relation, path, dirty_bytes, as_interval(expires_in_usec) AS expires_in
FROM jsonb_to_recordset(document(1)::jsonb) AS (
    path text, dirty_bytes bigint, expires_in_usec bigint);

CREATE VIEW checkpoints AS
SELECT as_time(start_usec) AS started, as_time(time_usec) AS ended, policy, cause, requested_by,
       buffers, files, wal_bytes, as_interval(write_usec) AS write_time,
       as_interval(sync_usec) AS sync_time, as_interval(longest_fsync_usec) AS longest_fsync,
       as_interval(delay_usec) AS delay, as_interval(commit_p99_usec) AS wal_flush_p99
FROM jsonb_to_recordset(document(2)::jsonb) AS (
    start_usec bigint, time_usec bigint, policy text, cause text, requested_by text,
    buffers bigint, files bigint, wal_bytes bigint, write_usec bigint, sync_usec bigint,
    longest_fsync_usec bigint, delay_usec bigint, commit_p99_usec bigint);

CREATE VIEW stalls AS
SELECT as_time(start_usec) AS started, as_interval(duration_usec) AS duration,
       as_interval(coalesce(waited_usec, slow_usec)) AS waited, verdict, confidence, "also" ->> 'verdict' AS second_verdict,
       who ->> 'name' AS name, (who ->> 'pid')::integer AS pid,
       who ->> 'backend_type' AS backend_type,
       CASE WHEN (who ->> 'database_oid')::oid IN
                 (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
            THEN (who ->> 'relation_oid')::oid::regclass
            ELSE relation_in(who ->> 'relation_path') END AS relation,
       (who ->> 'query_id')::bigint AS query_id, remedy, policy, device, waits, shares
FROM jsonb_to_recordset(document(3)::jsonb) AS (
    start_usec bigint, duration_usec bigint, slow_usec bigint, waited_usec bigint,
    verdict text, confidence text,
    "also" jsonb, who jsonb, remedy text, policy text, device text, waits jsonb, shares jsonb);

REVOKE ALL ON FUNCTION document FROM PUBLIC;
GRANT USAGE ON SCHEMA ckptd TO pg_monitor;
GRANT EXECUTE ON FUNCTION document TO pg_monitor;
GRANT SELECT ON status, backlog, checkpoints, stalls TO pg_monitor;
