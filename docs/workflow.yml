# An example for .github/workflows/ in an engine's repository. build.sh stands for your own build.
name: Spectre mitigations
on: pull_request
permissions:
  contents: read

jobs:
  jitcost:
    runs-on: [self-hosted, linux, x64]
    steps:
      - uses: actions/checkout@v4
        with:
          path: patched
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: parent
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.JITCOST_REPOSITORY }}
          path: jitcost
      - run: patched/build.sh && parent/build.sh

      - id: jitcost
        uses: ./jitcost
        with:
          build: patched/obj/
          parent: parent/obj/
          limits: all-jit=2
          subtests: Richards,DeltaBlue,Crypto
          budget: 20m

      - if: ${{ !cancelled() && steps.jitcost.outputs.results }}
        uses: actions/upload-artifact@v4
        with:
          name: jitcost
          path: ${{ steps.jitcost.outputs.results }}/*/report.html
