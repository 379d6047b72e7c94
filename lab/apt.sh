# shellcheck shell=bash disable=SC2154
# Both labs download Debian packages into their `store`.

# Points apt at an empty package database for one architecture, so that it needs no root and
# resolves every dependency.
use_private_apt() {
    local state=$store/apt/$1 mirror
    # shellcheck disable=SC2016
    mirror=$(env -u APT_CONFIG apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    mkdir -p "$state"/{lists/partial,archives/partial,none}
    for suite in bookworm bookworm-backports "${@:2}"; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror:?run apt-get update first} $suite main"
    done >"$state/sources.list"
    cat >"$state/apt.conf" <<CONF
APT { Architecture "$1"; Architectures { "$1"; }; Install-Recommends "false"; Sandbox::User "$(id -un)"; };
Dir { Cache "$state"; State "$state"; State::status "/dev/null"; };
Dir::Etc { SourceList "$state/sources.list"; SourceParts "$state/none"; };
Debug::NoLocking "true";
CONF
    export APT_CONFIG=$state/apt.conf
    apt-get -qq update
}
