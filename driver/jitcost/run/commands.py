"""The arms of `exec`, which may each have their own command, variables and check."""

from collections.abc import Sequence
from dataclasses import replace

from jitcost.arms.arm import Arm, Unavailable
from jitcost.arms.resolving import Resolver
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.engines.base import Engine
from jitcost.engines.native import CommandSettings
from jitcost.study.model import ArmSpec, Study
from jitcost.workloads.command import Command
from jitstats.store.format import SET_BY_USER, SetByUser, Skipped


def require_no_commands(study: Study) -> None:
    """Refuses what only the arms of `exec` can have."""
    for spec in study.arms:
        if spec.argv or spec.check:
            raise BadInput(
                f"the arms of {study.name} have argv or check, which only exec supports. "
                "Run the study with exec --study FILE."
            )


def _has_own_settings(spec: ArmSpec) -> bool:
    return bool(spec.argv or spec.env)


class CommandResolver(Resolver):
    """Makes the arms of `exec`. jitcost verifies their kernel state, and cannot see the rest."""

    def __init__(self, study: Study, surveyor: Surveyor, command: Command) -> None:
        super().__init__(study.model_copy(update={"env": {}}), surveyor)
        self._common_variables = study.env
        self._command = command
        #: The baseline, if any arm has settings of its own.
        self._users_baseline: ArmSpec | None = None

    def _settings(self, spec: ArmSpec) -> CommandSettings:
        return CommandSettings(
            env=self._common_variables | spec.env, argv=spec.argv, check=spec.check
        )

    def engine_of(self, spec: ArmSpec) -> Engine:
        if spec.browser or spec.binary:
            raise BadInput(
                f"arm {spec.name} names a browser or a binary, which exec does not support. "
                "Give the arm's program in argv, or use matrix."
            )
        command = self._command.for_arm(self._settings(spec))
        command.require_programs(spec.name)
        return self._surveyor.native(command.binary)

    def _set_by_user(self, spec: ArmSpec) -> SetByUser | None:
        """Tells whether an arm rests on its user's word.

        So does the baseline of such an arm, since the plain command may have the setting already.
        """
        if spec.check:
            return "checked"
        if _has_own_settings(spec) or spec is self._users_baseline:
            return "unverified"
        return None

    def _require_unlike_baseline(self, spec: ArmSpec) -> None:
        """Raises Unavailable for an arm that only seems to have settings of its own."""
        baseline = self._users_baseline
        if not baseline or spec is baseline or set(spec.mitigations) != set(baseline.mitigations):
            return
        commands = [self._command.for_arm(self._settings(arm)) for arm in (spec, baseline)]
        if commands[0].runs_the_same_as(commands[1]):
            raise Unavailable(
                f"It has the same command and variables as the baseline, {baseline.name}. "
                "To measure the baseline again, give it control = true and nothing else."
            )

    def arm(self, spec: ArmSpec) -> Arm:
        # The variables are not the launcher's, and a PATH among them has chosen the program.
        argv = self._command.for_arm(self._settings(spec)).argv
        arm = super().arm(spec.model_copy(update={"env": {}, "argv": argv}))
        self._require_unlike_baseline(spec)
        settings = replace(self._settings(spec), ssbd=arm.settings.ssbd, stibp=arm.settings.stibp)
        set_by_user = self._set_by_user(spec)
        label = [SET_BY_USER[set_by_user]] if set_by_user else []
        return replace(
            arm,
            settings=settings,
            own=CommandSettings(env=spec.env, argv=spec.argv),
            set_by_user=set_by_user,
            notes=[*label, *arm.notes],
        )

    def arms(self, specs: Sequence[ArmSpec], baseline: ArmSpec) -> tuple[list[Arm], list[Skipped]]:
        if any(map(_has_own_settings, [baseline, *specs])):
            self._users_baseline = baseline
        return super().arms(specs, baseline)
