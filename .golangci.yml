version: "2"

run:
  build-tags: [apps, browser, compat, differential, disk, dist, lake, plugin, upgrade]

linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nolintlint, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
