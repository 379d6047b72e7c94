#!/bin/sh
# Serves a small file over a new connection each time, or over the same one. It prints as redis.sh does.
[ "$1" != prepare ] || { echo hello >index.html; command -v wrk && exec nginx -v; exit 1; }
cat >nginx.conf <<CONF
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:19747; root .; }
}
CONF
rm -f nginx.pid
nginx -p "$PWD" -c nginx.conf -e stderr &
trap 'kill $!; wait' EXIT
until [ -s nginx.pid ]; do sleep 0.05; done
echo $!
[ "$1" = slow ] && connection=close || connection=keep-alive
wrk -t 1 -c 32 -d 3 -H "Connection: $connection" http://127.0.0.1:19747/ | awk '/^Requests/ { print 1 / $2 }'
