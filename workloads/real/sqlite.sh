#!/bin/sh
# A sync for every row. The cure does the same commits without it.
case $1 in
    prepare) seq 2500 | sed 's/.*/INSERT INTO t VALUES (&);/' >sqlite.sql ;;
    slow) sync=FULL ;;
    cured) sync=OFF ;;
esac
[ "$1" != prepare ] || exit 0
rm -f sqlite.db
exec sqlite3 sqlite.db "PRAGMA synchronous=$sync" 'CREATE TABLE t (n)' '.read sqlite.sql'
