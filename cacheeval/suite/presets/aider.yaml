release: 0.86.2
# Without the anthropic/ prefix: with it, aider sets no cache markers.
model: claude-sonnet-4-5
setup: "{python} -m venv .venv && .venv/bin/pip install --quiet --no-compile aider-chat=={release}"
# Its map of the repository, and the files that a reply may ask for, are those that git tracks.
command: >-
  sh -c 'test -e .git || (git init -q && git add -A && git commit -qm start); exec "$@"' sh
  {root}/.venv/bin/aider -m {prompt}
commands:
  resume: "{root}/.venv/bin/aider --restore-chat-history -m {prompt}"
env:
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
files:
  .gitconfig: |
    [user]
    name = aider
    email = aider@localhost
  .aider.conf.yml: |
    model: {model}
    edit-format: diff
    cache-prompts: true
    yes-always: true
    pretty: false
    analytics: false
    check-update: false
    show-release-notes: false
    show-model-warnings: false
tools:
  # It has no tools. A file's name in a reply adds the file to the chat, and no command is run unasked.
  run: {arguments: ""}
  read: {arguments: "I need {{ path }} for this."}
  edit:
    arguments: |-
      {{ path }}
      ```
      <<<<<<< SEARCH
      {{ old }}
      =======
      {{ new }}
      >>>>>>> REPLACE
      ```
