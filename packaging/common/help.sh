#!/bin/sh
# Usage: BIN=FOLDER help.sh ROOT SITE ZSH
# Generate the manual page and the shell completions from the command's argument parser.
#   BIN   the folder that has the tools in requirements-build.txt
#   ROOT  the folder in which the package is being assembled
#   SITE  the folder of Python packages, below ROOT
#   ZSH   the folder of zsh's completions, below ROOT
set -eu
root=$1 site=$2 zsh=$3
export PYTHONPATH="$root$site" PYTHONDONTWRITEBYTECODE=1
manual=$root/usr/share/man/man1
bash=$root/usr/share/bash-completion/completions
mkdir -p "$manual" "$bash" "$root$zsh"

"$BIN/argparse-manpage" --module ec2secrets.usage.arguments --function parser \
  --project-name ec2secrets --manual-title "User Commands" \
  --description "secrets for EC2 user-data" --output "$manual/ec2secrets.1"
gzip -9n "$manual/ec2secrets.1"
"$BIN/shtab" --shell bash ec2secrets.usage.arguments.parser >"$bash/ec2secrets"
"$BIN/shtab" --shell zsh ec2secrets.usage.arguments.parser >"$root$zsh/_ec2secrets"
