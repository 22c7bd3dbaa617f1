# Save as .gitlab-ci.yml, in a project that has trust.json, known.txt if anything is decided, and this
# project's source in tools/odexa-evidence. Then add a pipeline schedule, and set the
# variables AWS_ROLE_ARN, AWS_REGION, TSA_URL and HEADS_TOKEN, which may push to the branch.
archive:
  image: golang:1.26
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  # Imports may overlap, but two runs would both commit the state.
  resource_group: nightly-evidence
  # The ID token lasts this long, and without it may last only 5 minutes.
  timeout: 4h
  id_tokens:
    AWS_ID_TOKEN:
      aud: sts.amazonaws.com
  variables:
    GIT_SUBMODULE_STRATEGY: normal
    ODEXA_ARCHIVE: s3://acme-evidence/nightly
    INBOX: s3://acme-inbox/nightly
    ODEXA_CACHE: .odexa-cache
    AWS_WEB_IDENTITY_TOKEN_FILE: /tmp/aws-id-token
  cache:
    key: odexa-index
    paths: [.odexa-cache]
    when: always
  artifacts:
    when: always
    reports:
      junit: night.xml
  script:
    - echo "$AWS_ID_TOKEN" > "$AWS_WEB_IDENTITY_TOKEN_FILE"
    - git pull --ff-only origin "$CI_COMMIT_BRANCH" # the newest state, also after a wait or in a rerun
    - go install -C tools/odexa-evidence .
    - odexa-evidence audit --inbox "$INBOX" --state state --fetch --tsa "$TSA_URL" --known known.txt --max-age 48h --junit night.xml || status=$?
    - git add state trust.json
    - |
      if ! git diff --cached --quiet; then
        git config user.name "Nightly evidence"
        git config user.email nightly@example.invalid
        git commit -m "Keep the night's state"
        git pull --rebase origin "$CI_COMMIT_BRANCH"
        git push -o ci.skip "https://nightly:$HEADS_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git" "HEAD:$CI_COMMIT_BRANCH"
      fi
    - exit "${status:-0}"
