name: jitcost
description: Fails if a patched JavaScript engine has lost a Spectre guard, or if its mitigations cost more than before.

inputs:
  build:
    description: The patched build. Give a path that contains a slash, or a version such as firefox@157.
    required: true
  parent:
    description: The build before the patch. Give a path that contains a slash, or a version such as firefox@140.
    required: true
  waivers:
    description: A TOML file that lists the findings of the guards check that you accept, each with a reason.
    default: ""
  limits:
    description: How many percentage points each arm's score loss may rise, with one ARM=PCT per line. Leave it empty to skip the cost gate.
    default: all-jit=2
  workload:
    description: The workload that the cost gate measures. The default is Octane.
    default: ""
  subtests:
    description: The subtests of the workload to measure, separated by commas. The default is all of them.
    default: ""
  budget:
    description: How long the cost gate may measure, such as 20m. The default is 30m.
    default: ""
  options:
    description: More options for jitcost matrix, with one --name=value per line.
    default: ""
  cannot-tell:
    description: What the step does when the verdict is "cannot tell", either fail or pass.
    default: fail

outputs:
  verdict:
    description: The overall verdict, which is "pass", "fail", "cannot tell" or "error".
    value: ${{ steps.jitcost.outputs.verdict }}
  review:
    description: The path of a Markdown file with the same content as the job summary.
    value: ${{ steps.jitcost.outputs.review }}
  results:
    description: The folder with the results, in the subfolders guards and cost.
    value: ${{ steps.jitcost.outputs.results }}

runs:
  using: composite
  steps:
    # Inputs are passed in environment variables, so that no shell interprets them.
    - id: jitcost
      shell: bash
      run: node "$GITHUB_ACTION_PATH/driver/bin/action.mjs"
      env:
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_PARENT: ${{ inputs.parent }}
        INPUT_WAIVERS: ${{ inputs.waivers }}
        INPUT_LIMITS: ${{ inputs.limits }}
        INPUT_WORKLOAD: ${{ inputs.workload }}
        INPUT_SUBTESTS: ${{ inputs.subtests }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_CANNOT_TELL: ${{ inputs.cannot-tell }}
