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
      # Install what your agent needs here, or give its version a `setup` in suite.yaml.
      - name: Does the provider reuse the prompt, and how fast?
        uses: OWNER/cacheeval@main
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          name: replay
          mode: replay
          old: git:deployed
          args: --max-cost=25
      - name: Does the agent still solve its tasks, and at what cost?
        uses: OWNER/cacheeval@main
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          name: live
          mode: live
          old: git:deployed
          args: --max-cost=75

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
