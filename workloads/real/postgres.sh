#!/bin/sh
# `commit` waits for the log at every transaction, or does not. In `row`, clients hold one row, or one each.
# It prints as redis.sh does, and refuses to run as root.
PATH=$PATH:$(pg_config --bindir)
export PGHOST="$PWD" PGDATABASE=postgres
[ "$1" != prepare ] || exec initdb --no-sync postgres.data
postgres -D postgres.data -k "$PWD" -h '' 2>/dev/null &
trap 'kill $!; wait' EXIT
until pg_isready -q; do sleep 0.05; done
psql -qc 'DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT generate_series(0, 9) id, 0 n' 2>/dev/null
hold='SELECT count(*) FROM generate_series(1, 10000)'
case "$*" in
    "slow commit") clients=1 sync=on line='INSERT INTO t VALUES (0, 0);' ;;
    "cured commit") clients=1 sync=off line='INSERT INTO t VALUES (0, 0);' ;;
    "slow row") clients=2 sync=off line="BEGIN; UPDATE t SET n = n + 1 WHERE id = 0; $hold; COMMIT;" ;;
    "cured row") clients=2 sync=off line="BEGIN; UPDATE t SET n = n + 1 WHERE id = :client_id; $hold; COMMIT;" ;;
esac
echo $!
echo "$line" | sed 's/; /;\n/g' | PGOPTIONS="-c synchronous_commit=$sync" pgbench -n -f - -c $clients -T 3 |
    awk '/^tps/ { print 1 / $3 }'
