# Save as .github/workflows/nightly.yml, in a repository that has trust.json,
# known.txt if anything is decided, and this project's source in tools/odexa-evidence. Set the
# variables AWS_ROLE_ARN, AWS_REGION and TSA_URL, and the role's maximum session duration to 4 hours.
name: Nightly evidence
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

# Imports may overlap, but two runs would both commit the state.
concurrency: nightly-evidence

permissions:
  contents: write # to commit the state and the trust file
  id-token: write # to take the AWS role

env:
  ODEXA_ARCHIVE: s3://acme-evidence/nightly
  ODEXA_CACHE: .odexa-cache
  INBOX: s3://acme-inbox/nightly
  TSA_URL: ${{ vars.TSA_URL }}

jobs:
  archive:
    runs-on: ubuntu-latest
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.ref }} # its newest commit, also after a wait or in a rerun
          submodules: true
      - uses: actions/setup-go@v7
        with:
          go-version: "1.26"
          check-latest: true # with its security patches
          cache-dependency-path: tools/odexa-evidence/go.sum
      - run: go install -C tools/odexa-evidence .
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
          role-duration-seconds: 14400 # as long as the job, since nothing renews the keys
      - uses: actions/cache/restore@v6
        with:
          path: .odexa-cache
          key: odexa-index-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: odexa-index-

      - name: Fetch trust, import, stamp, check, and list the open cases
        run: odexa-evidence audit --inbox "$INBOX" --state state --fetch --tsa "$TSA_URL" --known known.txt --max-age 48h --junit night.xml

      - name: Keep the state
        if: ${{ !cancelled() }}
        run: |
          git add state trust.json
          git diff --cached --quiet && exit
          git config user.name "Nightly evidence"
          git config user.email nightly@example.invalid
          git commit -m "Keep the night's state"
          git pull --rebase
          git push
      - uses: actions/cache/save@v6
        if: ${{ !cancelled() }}
        with:
          path: .odexa-cache
          key: odexa-index-${{ github.run_id }}-${{ github.run_attempt }}
