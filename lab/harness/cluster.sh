# shellcheck shell=bash
# A throwaway cluster in $PGDATA. It listens only on a socket in $LAB/pg.

PG_BIN=$("${PG_CONFIG:-pg_config}" --bindir)
PG_MAJOR=$("${PG_CONFIG:-pg_config}" --version | sed -E 's/^PostgreSQL ([0-9]+).*/\1/')

# The caller's PG* variables must not lead a client to some other cluster.
unset PGDATA PGHOST PGHOSTADDR PGPORT PGDATABASE PGUSER PGSERVICE PGOPTIONS

as_postgres() {
    (cd / && exec setpriv --reuid=postgres --regid=postgres --clear-groups "$@" 3>&-)
}

# cluster_use DIRECTORY: points the functions below, and libpq, at that cluster.
cluster_use() {
    export PGDATA=$1 PGHOST=$LAB/pg PGUSER=postgres PGDATABASE=postgres
    install -d -o postgres -g postgres "$PGHOST"
}

cluster_create() {
    cluster_use "$1"
    install -d -o postgres -g postgres -m 700 "$PGDATA"
    as_postgres "$PG_BIN/initdb" --no-sync --auth=trust --locale=C >/dev/null
    cluster_set "listen_addresses = ''" "log_checkpoints = on" "log_timezone = 'UTC'" \
        "log_line_prefix = '%n '"
    # Spread checkpoints are asked for through this function, which 14 has under another name.
    ((PG_MAJOR >= 15)) || as_postgres "$PG_BIN/postgres" --single -F -c exit_on_error=on \
        -c log_checkpoints=off postgres >/dev/null <<<"CREATE FUNCTION pg_backup_start(text, bool) \
            RETURNS pg_lsn LANGUAGE sql AS 'SELECT pg_start_backup(\$1, \$2, false)'"
}

# cluster_copy FROM TO. Writing 8 kB at a time keeps large folios out of the page cache: with
# them, one page that PostgreSQL writes would dirty many.
cluster_copy() {
    cluster_use "$2"
    mkdir -p "$PGDATA"
    # With other records than the reader's, the writer could die of SIGPIPE on its last padding.
    tar -C "$1" -cf - --blocking-factor=16 . |
        tar -C "$PGDATA" -xpf - --blocking-factor=16 --read-full-records
    if [[ -n ${CKPTD_GUEST:-} || -e $LAB/emudisk.pid || -e $LAB/own-disk ]]; then
        sync --file-system "$PGDATA"
    else
        write_back "$PGDATA"
    fi
}

# write_back DIRECTORY: its files only. On a filesystem that is shared, a sync would also clean the
# pages that another test has dirtied.
write_back() {
    python3 -c '
import ctypes, os, sys
WRITE, WRITE_AND_WAIT, whole = 2, 7, ctypes.c_long(0)
sync_file_range = ctypes.CDLL(None).sync_file_range
paths = [os.path.join(top, name) for top, _, names in os.walk(sys.argv[1]) for name in names]
for flags in WRITE, WRITE_AND_WAIT:
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            if sync_file_range(file.fileno(), whole, whole, flags):
                sys.exit(f"cannot write {path} back")
' "$1"
}

cluster_set() {
    printf '%s\n' "$@" >>"$PGDATA/postgresql.conf"
}

# The server's user may not be able to read the source tree, so it gets a copy of the module.
cluster_preload_module() {
    install -D -m 755 "${LAB_MODULE:-$BUILD/pg$PG_MAJOR/ckptd.so}" "$LAB/lib/ckptd.so"
    cluster_set "dynamic_library_path = '$LAB/lib:\$libdir'" "shared_preload_libraries = 'ckptd'" \
        "ckptd.socket = '$LAB/run/pace.sock'"
}

cluster_start() {
    as_postgres "$PG_BIN/pg_ctl" start --wait --silent --timeout=120 --log="$PGHOST/server.log" \
        -o "-k $PGHOST" || fail "$(tail "$PGHOST/server.log")"
}

# cluster_spawn NAME DIRECTORY PORT: a further server, which `reap NAME QUIT` stops.
cluster_spawn() {
    spawn "$1" env --chdir=/ setpriv --reuid=postgres --regid=postgres --clear-groups \
        "$PG_BIN/postgres" -D "$2" -k "$PGHOST" -p "$3"
    wait_for 60 "$PG_BIN/pg_isready" --quiet --port="$3"
}

# cluster_stop [MODE]
cluster_stop() {
    [[ -n ${PGDATA:-} && -e $PGDATA/postmaster.pid ]] || return 0
    as_postgres "$PG_BIN/pg_ctl" stop --wait --silent --timeout=120 --mode="${1:-fast}"
}

sql() {
    "$PG_BIN/psql" --no-psqlrc --quiet --tuples-only --no-align --set=ON_ERROR_STOP=1 \
        "${@/#/--command=}"
}
