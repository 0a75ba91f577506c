#!/usr/bin/env bash
# Runs the README's two commands on the committed tree, in a minimal root of another Debian release.
#
#   sudo tests/debian.sh FOLDER [SUITE [STEP...]]
#
# The suite is trixie (Debian 13) unless named. The steps are matrix, user and test: the first command as root, that
# with --quick as a plain user, and npm test. FOLDER is made once with debootstrap, and kept for the next run.
# A step fails if it installs a service.
set -euo pipefail

root=$(realpath -m "${1:?give a folder for the root}")
suite=${2:-trixie}
steps=("${@:3}")
[ ${#steps[@]} -gt 0 ] || steps=(matrix user test)
project=$(realpath "$(dirname "$0")/..")

if [ ! -e "$root/.ready" ]; then
  command -v debootstrap > /dev/null || { echo "Install debootstrap first." >&2; exit 2; }
  [ -z "$(ls -A "$root" 2> /dev/null)" ] || { echo "$root is not empty. Give a new folder." >&2; exit 2; }
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' | awk '/\/debian\/? [a-z]+$/ && !seen++ { print $1 }')
  debootstrap --variant=minbase --include=ca-certificates "$suite" "$root" "$mirror"
  # The root reaches the network as this machine does, with the same names and certificates.
  cp /etc/hosts /etc/resolv.conf "$root/etc/"
  cp -r /usr/local/share/ca-certificates/. "$root/usr/local/share/ca-certificates/"
  printf '#!/bin/sh\nexit 101\n' > "$root/usr/sbin/policy-rc.d" && chmod +x "$root/usr/sbin/policy-rc.d"
  touch "$root/.ready"
fi
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/host.crt"
git -C "$project" bundle create --quiet "$root/opt/jitcost.bundle" HEAD

# A browser's sandbox does not start under chroot, so the folder becomes the root of a mount namespace.
inside() {
  unshare --mount --propagation private bash -ec '
    mount --bind "$0" "$0" && cd "$0"
    for tree in proc sys dev; do mount --rbind "/$tree" "$tree"; done
    pivot_root . mnt
    exec env -i HOME=/root PATH=/usr/sbin:/usr/bin LANG=C.UTF-8 DEBIAN_FRONTEND=noninteractive \
      {SSL_CERT_FILE,NODE_EXTRA_CA_CERTS,PIP_CERT}=/etc/ssl/host.crt bash -ec "umount --lazy /mnt; $1"' "$root" "$1"
}

in_fresh_clone() {
  echo "cd && rm -rf jitcost && git clone --quiet /opt/jitcost.bundle jitcost 2> /dev/null && cd jitcost && $1"
}

# These are the files from which a program is started by itself, but for those that docs/install.md names.
services() {
  (cd "$root" && find etc/{init.d,cron.d,cron.daily,systemd} usr/lib/{binfmt.d,systemd/system,systemd/user} ! -type d 2> /dev/null || true) |
    grep -vE '/(x11-common|procps|dconf\.service|qemu-vmsr-helper\..*)$' | sort
}

inside 'command -v npm > /dev/null || { apt-get update && apt-get install -y --no-install-recommends git nodejs npm python3; }
        id person > /dev/null 2>&1 || useradd --create-home person'
for step in "${steps[@]}"; do
  began=$SECONDS
  before=$(services)
  case $step in
    matrix) inside "$(in_fresh_clone 'npm run matrix -- --browser firefox')" ;;
    user) inside "runuser -u person -- bash -ec '$(in_fresh_clone 'npm run matrix -- --browser firefox --quick')'" ;;
    test) inside "$(in_fresh_clone 'npm test')" ;;
    *) inside "$step" ;;
  esac
  added=$(comm -13 <(echo "$before") <(services))
  [ -z "$added" ] || { echo "== $step: installed services:" $added >&2; exit 1; }
  echo "== $step: passed in $((SECONDS - began)) s"
done
