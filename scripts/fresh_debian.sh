#!/usr/bin/env bash
# Runs the README's commands as a stranger would: on a minimal Debian 12, as a user who has sudo.
#
#     fresh_debian.sh [-m MIRROR] FOLDER [COMMAND]
#
# It makes the root in FOLDER, unless an earlier run has. Then it runs the README's shell blocks in
# a new clone of HEAD, or else COMMAND in the clone that is there. It needs root and debootstrap.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
SUITE=bookworm
CLONE=/home/user/adjoin
MARK=etc/fresh_debian
source=$(cd "$(dirname "$0")/.." && pwd)

die() { echo "fresh_debian.sh: $*" >&2 && exit 2; }

known_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' "Codename: $SUITE" | sed -n 1p
}

# The mounts and processes are in namespaces of their own, so none outlives the command.
enter() {
    local settings
    mapfile -t settings < <(env | grep -E '^((https?|no)_proxy|(PIP|UV)_INDEX_URL|JOBS|TERM)=')
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare --mount --pid --kill-child sh -ec '
        mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; mount --rbind /sys "$0/sys"
        chroot "$0" "$@"; exit' \
        "$root" env -i "${settings[@]}" PATH=/usr/bin:/usr/sbin LANG=C.UTF-8 \
        {PIP_CERT,SSL_CERT_FILE}=/etc/ssl/certs/ca-certificates.crt "$@"
}

# Of this machine, the root learns only how to reach the packages.
make_root() {
    [ -z "$(ls -A "$root" 2>/dev/null)" ] || die "$root is not empty, and is no root made here"
    command -v debootstrap >/dev/null || die "debootstrap is missing; apt installs it"
    mirror=${mirror:-$(known_mirror)}
    [ -n "$mirror" ] || die "apt's lists name no mirror of $SUITE; update them, or give -m MIRROR"
    debootstrap --variant=minbase --include=ca-certificates,sudo $SUITE "$root" "$mirror"
    {
        apt-config dump Acquire::{http,https,Check-Date,Check-Valid-Until}
        echo 'APT::Get::Assume-Yes "true";'
    } >"$root/etc/apt/apt.conf.d/90fresh"
    [ ! -d /usr/local/share/ca-certificates ] ||
        cp -rL /usr/local/share/ca-certificates "$root/usr/local/share"
    echo "127.0.0.1 localhost $HOSTNAME" >"$root/etc/hosts"
    echo 'user ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
    enter sh -ec 'update-ca-certificates; useradd --create-home user'
    touch "$root/$MARK"
}

clone() {
    rm -rf "${root:?}$CLONE"
    git -c advice.detachedHead=false clone --quiet --no-local "$source" "$root$CLONE"
    enter chown -R user: $CLONE
}

[ "${1:-}" != -m ] || { mirror=${2:-} && shift 2; } || set --
[[ $# == [12] && $1 == [^-]* ]] || die "usage:$(sed -n 's/^#  *fresh_/ fresh_/p' "$0")"
[ "$(id -u)" = 0 ] || die "this needs root"
root=$(realpath -m "$1")

[ -f "$root/$MARK" ] || make_root
[[ $# == 2 && -d $root$CLONE ]] || clone
# shellcheck disable=SC2016 # these are Markdown's fences
commands=${2:-$(sed -n '/^```sh$/,/^```$/{/^```/!p}' "$root$CLONE/README.md")}
enter runuser -u user -- env -C $CLONE PATH=/usr/local/bin:/usr/bin bash -evc "$commands"
echo "fresh_debian.sh: passed in $SECONDS s"
