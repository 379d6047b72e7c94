#!/bin/sh
# A client that sends one command at a time, or 100. It prints the server's PID, and then the seconds of a request.
[ "$1" != prepare ] || exec redis-server --version
redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
trap 'kill $!; wait' EXIT
until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.05; done
echo $!
case $1 in
    slow) load='-n 700000' ;;
    cured) load='-n 7000000 -P 100' ;;
    unused) sleep 3; echo 0; exit ;;
esac
redis-benchmark -s redis.sock -t get --csv $load | awk -F'"' 'END { print 1 / $4 }'
