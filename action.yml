name: cacheeval
description: Compares an agent with its base, and fails when it got dearer, slower or worse.

inputs:
  suite:
    description: A suite's name or folder. By default, the repository's only suite.
    default: ""
  mode:
    description: simulate, which needs no key; or replay or live, which need the provider's key in `env`.
    default: simulate
  old:
    description: >-
      The old version. `base` is the commit that this change builds on, and `git:REF` is fetched if need be.
      Empty leaves the choice to the suite and its baseline.
    default: base
  new:
    description: The new version. By default, the suite's.
    default: ""
  args:
    description: More arguments for `cacheeval run`, one a line, such as `--max-cost=10`.
    default: ""
  working-directory:
    description: Where to run.
    default: .
  name:
    description: Names the comment and the artifact. Give each use in a workflow its own.
    default: cacheeval
  comment:
    description: Keep a comment on the pull request.
    default: "true"
  github-token:
    description: For the comment, and to fetch the base of a private repository.
    default: ${{ github.token }}

outputs:
  verdict:
    description: pass, regress, inconclusive or invalid. Empty if the run could not start.
    value: ${{ steps.run.outputs.verdict }}
  exit-status:
    description: The exit status of `cacheeval run`.
    value: ${{ steps.run.outputs.status }}
  reports:
    description: The folder that holds the reports.
    value: ${{ steps.run.outputs.reports }}

# Inputs reach the shell only through `env`, so none of them is ever read as a script.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false # The agent keeps the Python that the workflow chose.

    - id: install
      name: Install cacheeval
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        venv="$RUNNER_TEMP/cacheeval-venv"
        if [ ! -x "$venv/bin/cacheeval" ]; then
          if ! "$PYTHON" -c '' 2>/dev/null; then
            # In a container, and on many self-hosted runners, this Python does not find its own library.
            # LD_LIBRARY_PATH would not reach the sandbox, so a copy is told to look beside itself.
            own="$RUNNER_TEMP/cacheeval-python"
            cp -a "$(dirname "$PYTHON")/.." "$own"
            LD_LIBRARY_PATH="$own/lib" "$PYTHON" -m pip install --quiet --disable-pip-version-check \
              --prefix "$own-tools" --ignore-installed patchelf
            PYTHON=$(realpath "$own/bin/$(basename "$PYTHON")")
            "$own-tools/bin/patchelf" --set-rpath "$own/lib" "$PYTHON"
          fi
          "$PYTHON" -m venv "$venv"
          "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "${GITHUB_ACTION_PATH}[aws]"
        fi

    - id: sandbox
      name: Set up the sandbox
      # A self-hosted machine outlives the job, so its settings are left to its owner.
      if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      shell: bash
      run: |
        works() { bwrap --unshare-user --unshare-net --ro-bind / / true 2>/dev/null; }
        command -v sudo >/dev/null || sudo() { "${@:2}"; } # A container has none, and runs as root.
        if ! works; then
          { sudo -n apt-get update -qq; sudo -n apt-get install -qqy bubblewrap; } >/dev/null || true
          # Ubuntu's AppArmor policy withholds the user namespaces that bubblewrap needs.
          works || sudo -n sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0 || true
          works || echo "::warning::bubblewrap does not work on this runner, so agents are not confined."
        fi

    - id: old
      name: Find the old version
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        OLD: ${{ inputs.old }}
        BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        TOKEN: ${{ inputs.github-token }}
      run: |
        # In a container the checkout belongs to another user, and git would refuse to read it.
        git rev-parse 2>/dev/null || git config --global --add safe.directory "$GITHUB_WORKSPACE"
        if [ "$OLD" = base ]; then
          # A pull request is checked out merged into its base, which may have moved since the event.
          if [ "$GITHUB_EVENT_NAME" = pull_request ] && [ "$(git rev-parse HEAD)" = "$GITHUB_SHA" ]; then
            BASE=$(git cat-file commit HEAD | sed -n '2s/^parent //p')
          fi
          # A new branch's base is all zeros, and a scheduled run has none.
          if [ -n "${BASE//0/}" ]; then OLD="git:$BASE"; else OLD=""; fi
        fi
        if [[ "$OLD" == git:* ]]; then
          ref=${OLD#git:}
          if ! git rev-parse --quiet --verify --end-of-options "$ref^{commit}" >/dev/null; then
            fetch=(fetch --quiet --no-tags)
            if [ "$(git rev-parse --is-shallow-repository)" = true ]; then fetch+=(--depth=1); fi
            export GIT_TERMINAL_PROMPT=0
            # The second try is for a private repository that was checked out without its credentials.
            git "${fetch[@]}" -- origin "${ref#origin/}" 2>/dev/null ||
              GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="http.$GITHUB_SERVER_URL/.extraheader" \
                GIT_CONFIG_VALUE_0="Authorization: Basic $(printf 'x-access-token:%s' "$TOKEN" | base64 | tr -d '\n')" \
                git "${fetch[@]}" -- origin "${ref#origin/}" ||
              { echo "::error::Could not fetch the old version from origin."; exit 2; }
            OLD="git:$(git rev-parse 'FETCH_HEAD^{commit}')"
          fi
        fi
        end="end-$RANDOM$RANDOM$RANDOM"
        printf 'version<<%s\n%s\n%s\n' "$end" "$OLD" "$end" >>"$GITHUB_OUTPUT"

    # GitHub lets only that pull request read what a `pull_request` job saves, and every pull request what a
    # push to its base branch saves. Events such as `pull_request_target` save there too, but may run a
    # stranger's code, so they neither save nor restore.
    - id: clear-bases
      name: Remove stored bases that came with the checkout
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        EVENT: ${{ github.event_name }}
        NUMBER: ${{ github.event.pull_request.number }}
      run: |
        rm -rf .cacheeval/bases
        case "$EVENT" in pull_request) owner=$NUMBER ;; push) owner=pushed ;; *) owner= ;; esac
        printf 'folder=%s\nowner=%s\n' "$PWD/.cacheeval/bases" "$owner" >>"$GITHUB_OUTPUT"

    - id: restore-bases
      if: steps.clear-bases.outputs.owner != ''
      uses: actions/cache/restore@v5
      continue-on-error: true
      with:
        path: ${{ steps.clear-bases.outputs.folder }}
        key: cacheeval-bases/${{ steps.clear-bases.outputs.owner }}/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          cacheeval-bases/${{ steps.clear-bases.outputs.owner }}/${{ inputs.name }}/
          cacheeval-bases/pushed/${{ inputs.name }}/

    - id: run
      name: Run cacheeval
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_OLD: ${{ steps.old.outputs.version }}
        INPUT_NEW: ${{ inputs.new }}
        INPUT_ARGS: ${{ inputs.args }}
      run: |
        reports=$(mktemp -d "$RUNNER_TEMP/cacheeval-reports.XXXXXX")
        args=(run "--mode=$INPUT_MODE" ${INPUT_OLD:+"--old=$INPUT_OLD"} ${INPUT_NEW:+"--new=$INPUT_NEW"})
        while read -r line; do
          line=${line%$'\r'}
          if [ -n "$line" ]; then args+=("$line"); fi
        done <<<"$INPUT_ARGS"
        status=0
        "$RUNNER_TEMP/cacheeval-venv/bin/cacheeval" "${args[@]}" "--out=$reports" -- ${INPUT_SUITE:+"$INPUT_SUITE"} ||
          status=$?
        if [ ! -f "$reports/report.md" ]; then
          # Otherwise the comment would go on showing an earlier commit's verdict.
          printf '## ⚠️ cacheeval: No verdict\n\nThe run ended with status %s before it wrote a report. The job log says why.\n' \
            "$status" >"$reports/report.md"
        fi
        if compgen -G '.cacheeval/bases/*' >/dev/null; then echo bases=true >>"$GITHUB_OUTPUT"; fi
        printf 'status=%s\nreports=%s\n' "$status" "$reports" >>"$GITHUB_OUTPUT"

    - id: save-bases
      if: steps.clear-bases.outputs.owner != '' && steps.run.outputs.bases == 'true'
      uses: actions/cache/save@v5
      continue-on-error: true
      with:
        path: ${{ steps.clear-bases.outputs.folder }}
        key: cacheeval-bases/${{ steps.clear-bases.outputs.owner }}/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}

    - id: comment
      name: Comment on the pull request
      if: inputs.comment == 'true' && github.event_name == 'pull_request'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        NAME: ${{ inputs.name }}
        REPORTS: ${{ steps.run.outputs.reports }}
      run: |
        "$RUNNER_TEMP/cacheeval-venv/bin/cacheeval" comment "--name=$NAME" "$REPORTS/report.md" ||
          echo "::warning::The comment could not be posted. The report is in the job summary."

    - id: upload
      uses: actions/upload-artifact@v7
      continue-on-error: true # Only the verdict decides the job.
      with:
        name: ${{ inputs.name }}
        path: | # The patch holds source, which a report never does.
          ${{ steps.run.outputs.reports }}
          !${{ steps.run.outputs.reports }}/revert.patch
        overwrite: true

    - id: verdict
      name: End with the run's exit status
      shell: bash
      env:
        STATUS: ${{ steps.run.outputs.status }}
      run: exit "$STATUS"
