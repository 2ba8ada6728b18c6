# Measures main against what is in production, on the real provider, and deploys only on a pass.
# The tag `deployed` marks production. Create it once: git tag deployed COMMIT && git push origin deployed
name: deploy

on:
  push:
    branches: [main]

permissions:
  contents: read

# Runs share the provider's cache and rate limit, so they take turns.
concurrency: deploy

jobs:
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0
      - name: Install cacheeval and its sandbox
        env:
          SOURCE: ${{ secrets.CACHEEVAL_SOURCE }} # What pip should install cacheeval from.
        run: |
          pipx install "$SOURCE"
          sudo apt-get update -qq && sudo apt-get install -qqy bubblewrap
          sudo sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0 || true
      # Install what your agent needs here, or give its version a `setup` in suite.yaml.
      - name: Keep this release's trials, so that the next one pays mostly for its own
        uses: actions/cache@v5
        with:
          path: .cacheeval/bases
          key: cacheeval-deploy/${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: cacheeval-deploy/
      - name: Does the provider reuse the prompt, and how fast?
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: cacheeval run --old git:deployed --mode replay --max-cost 25
      - name: Does the agent still solve its tasks, and at what cost?
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: cacheeval run --old git:deployed --mode live --max-cost 75

  deploy:
    needs: measure
    runs-on: ubuntu-latest
    environment: production
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - run: ./deploy.sh # Your own deployment.
      - run: git push --force origin HEAD:refs/tags/deployed
