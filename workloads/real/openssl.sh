#!/bin/sh
# Arithmetic on a few hundred bytes.
[ "$1" = prepare ] || exec openssl speed -seconds 1 rsa2048
openssl version
