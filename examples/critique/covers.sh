#!/bin/sh
# Fails if the notes leave out a change.
! grep -o 'CH-[0-9]*' changes.json | while read -r id; do
    grep -qw "$id" notes.md || echo "notes.md does not mention $id"
done | grep .
