#!/bin/sh
# Installs or updates smidge from a release archive.
set -eu

# The release workflow fills this in, in the copy that it publishes.
releases=''
version=latest
prefix=$HOME/.local
archive=''
edit_path=yes

usage() {
  cat <<'USAGE'
usage: install.sh [--version X.Y.Z] [--prefix DIR] [--from URL | --archive FILE] [--no-modify-path]

  --version X.Y.Z    the release to install; default the latest
  --prefix DIR       the program becomes DIR/bin/smidge; default ~/.local
  --from URL         the repository's releases page, or a mirror of it
  --archive FILE     an archive on this machine, with FILE.sha256 beside it
  --no-modify-path   leave the shell's start-up files alone
USAGE
}

fail() {
  printf 'error: %s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

read_options() {
  while [ $# -gt 0 ]; do
    case $1 in
      -h | --help) usage && exit ;;
      --no-modify-path) edit_path=no && shift && continue ;;
      --*=*) option=${1%%=*} value=${1#*=} ;;
      *) option=$1 value=${2:-} && { [ $# -lt 2 ] || shift; } ;;
    esac
    shift
    case $option in
      --version) version=${value#v} ;;
      --prefix) prefix=$value ;;
      --from) releases=${value%/} ;;
      --archive) archive=$value ;;
      *) fail "unknown option $option" 'see install.sh --help' ;;
    esac
    [ -n "$value" ] || fail "$option needs a value" 'see install.sh --help'
  done
  # A shell leaves the tilde of --prefix=~/tools as it is.
  case $prefix in \~ | \~/*) prefix=$HOME${prefix#?} ;; esac
}

download() {
  [ -n "$releases" ] || fail 'this copy of install.sh knows no releases page' 'add --from URL or --archive FILE'
  name=smidge-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m).tar.gz
  url=$releases/download/v$version/$name
  [ "$version" != latest ] || url=$releases/latest/download/$name
  archive=$scratch/$name
  for suffix in .sha256 ''; do
    curl --fail --silent --show-error --location --proto-redir =https --output "$archive$suffix" --url "$url$suffix" ||
      fail "cannot download $url$suffix" 'check the version and the network; releases are for Linux and macOS on x86-64 and arm64'
  done
}

verify() {
  for file in "$archive" "$archive.sha256"; do
    [ -f "$file" ] || fail "there is no file $file" 'download the archive and its .sha256 file into one folder'
  done
  actual=$({ sha256sum 2>/dev/null || shasum -a 256; } <"$archive" | cut -c1-64)
  [ "$actual" = "$(cut -c1-64 "$archive.sha256")" ] ||
    fail 'the archive does not match its checksum, so nothing was changed' 'download it again'
}

unpack() {
  tar -xzf "$archive" -C "$scratch" --no-same-owner
  found=$("$scratch/smidge/bin/smidge" --version) ||
    fail 'this build does not run here, so nothing was changed' 'it needs glibc 2.28 or macOS 13.3; or build smidge with cargo'
  [ "$version" = latest ] || [ "$found" = "smidge $version" ] ||
    fail "the archive holds $found, so nothing was changed" 'leave out --version, or use that release'
}

# Each release has a folder of its own. The one before stays, since it may still be running.
switch_over() {
  release=${found#smidge }-$(echo "$actual" | cut -c1-8)
  [ -d "$store/$release" ] || mv "$scratch/smidge" "$store/$release"
  previous=$(readlink "$store/current" || true)
  ln -sfn "$release" "$store/current"
  for folder in "$store"/[0-9]*; do
    case ${folder##*/} in "$release" | "$previous") ;; *) [ "$release" = "$previous" ] || rm -rf "$folder" ;; esac
  done
  (cd "$store/current" && find bin share -type f) | while read -r file; do
    mkdir -p "$prefix/${file%/*}"
    ln -sf "$store/current/$file" "$prefix/$file"
  done
}

add_line() {
  grep -qsxF "$1" "$2" && return
  if mkdir -p "${2%/*}" && printf '\n%s\n' "$1" >>"$2"; then
    echo "Added $prefix/bin to PATH in $2."
  else
    echo "Add $prefix/bin to your PATH."
  fi
}

see_to_path() {
  case :$PATH: in *":$prefix/bin:"*)
    first=$(command -v smidge)
    [ "$first" = "$prefix/bin/smidge" ] || echo "Another smidge comes first on your PATH: $first"
    return
    ;;
  esac
  [ $edit_path = yes ] || { echo "Add $prefix/bin to your PATH." && return; }
  # Within double quotes, only these characters are special to sh, and all but ` to fish.
  quoted=$(printf '%s' "$prefix/bin" | sed 's/[\\"$]/\\&/g')
  # shellcheck disable=SC2016
  line="export PATH=\"$(printf '%s' "$quoted" | sed 's/`/\\`/g'):\$PATH\""
  case ${SHELL:-}:$(uname -s) in
    *fish:*) add_line "fish_add_path --global \"$quoted\"" "${XDG_CONFIG_HOME:-$HOME/.config}/fish/conf.d/smidge.fish" ;;
    *zsh:*) add_line "$line" "${ZDOTDIR:-$HOME}/.zshrc" ;;
    *bash:Linux) add_line "$line" "$HOME/.bashrc" ;;
    # Terminals on macOS start login shells, and bash then reads only the first of these files.
    *bash:*) if [ -f "$HOME/.bash_profile" ]; then add_line "$line" "$HOME/.bash_profile"; else add_line "$line" "$HOME/.profile"; fi ;;
    *) add_line "$line" "$HOME/.profile" ;;
  esac
  echo 'Open a new terminal to use it.'
}

main() {
  read_options "$@"
  { mkdir -p "$prefix/lib/smidge" && [ -w "$prefix/lib/smidge" ]; } ||
    fail "cannot write to $prefix" 'choose a folder of yours with --prefix'
  prefix=$(CDPATH='' cd "$prefix" && pwd)
  store=$prefix/lib/smidge
  scratch=$(mktemp -d "$store/.new.XXXXXX")
  trap 'rm -rf "$scratch"' EXIT
  trap 'exit 130' INT TERM HUP
  [ -n "$archive" ] || download
  verify
  unpack
  switch_over
  echo "Installed $found as $prefix/bin/smidge."
  see_to_path
}

# Last, so that a download which breaks off runs nothing.
main "$@"
