name: jitcost
description: Fails if a patched JavaScript engine has lost a Spectre guard, or its mitigations cost more.

inputs:
  build:
    description: The patched build, as a path with a slash or a version such as firefox@157.
    required: true
  parent:
    description: The build before the patch, in the same way.
    required: true
  waivers:
    description: A file of the findings of guards that are accepted.
    default: ""
  limits:
    description: The points that each arm's cost may rise, one ARM=PCT to a line. Empty skips the cost gate.
    default: all-jit=2
  workload:
    description: The work that the cost gate measures. The default is Octane.
    default: ""
  subtests:
    description: Only these subtests of it, with commas between them.
    default: ""
  budget:
    description: How long the cost gate may measure, such as 20m. The default is 30m.
    default: ""
  options:
    description: More options of matrix, one --name=value to a line.
    default: ""
  cannot-tell:
    description: What the step does where a gate cannot tell, either fail or pass.
    default: fail

outputs:
  verdict:
    description: One of pass, fail, cannot tell and error.
    value: ${{ steps.jitcost.outputs.verdict }}
  review:
    description: The path of a Markdown file with what the job summary shows.
    value: ${{ steps.jitcost.outputs.review }}
  results:
    description: The folder that holds the results folders guards and cost.
    value: ${{ steps.jitcost.outputs.results }}

runs:
  using: composite
  steps:
    # Inputs travel in variables, so that no shell reads them.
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
