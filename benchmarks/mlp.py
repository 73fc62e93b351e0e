"""The plain rival: an MLP from the last two states, and a condition if any, to the action."""

from typing import Any

import gymnasium
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

import flexibit as fb
from flexibit.data.environments import Translator

STEPS, BATCH, WIDTH = 6000, 256, 256


class Rival:
    """Squared error for numbers and cross-entropy for labels, with AdamW on a cosine schedule.

    ``condition``, ``[steps, K]``, is what each training step is told of its episode.
    """

    def __init__(self, data: fb.Trajectories, condition: np.ndarray | None, seed: int) -> None:
        self.schema, (action, *_) = data.schema, data.schema.actions
        states = data.tokens[:, data.schema.is_state]
        before = np.where(data.timesteps[:, None] > 0, np.roll(states, 1, 0), states)
        acted = ~np.isnan(data.tokens[:, -1])
        x = self._inputs(states, before, states[:, :0] if condition is None else condition)[acted]
        y = torch.tensor(data.tokens[acted][:, ~data.schema.is_state], dtype=torch.float32)
        self.mean, self.scale = x.mean(0), x.std(0).clamp(min=0.01)
        torch.manual_seed(seed)
        hidden = [nn.Linear(x.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()]
        self.net = nn.Sequential(*hidden, nn.Linear(WIDTH, len(action.labels or y[0])))
        optimiser = torch.optim.AdamW(self.net.parameters(), 3e-3, weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
        for rows in torch.randint(len(x), (STEPS, BATCH)):
            out = self.net((x[rows] - self.mean) / self.scale)
            loss = (
                F.cross_entropy(out, y[rows, 0].long())
                if action.labels
                else F.mse_loss(out, y[rows])
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()

    def _inputs(self, now: np.ndarray, before: np.ndarray, condition: np.ndarray) -> torch.Tensor:
        columns = [condition]
        for factor, x, was in zip(self.schema.states, now.T, before.T, strict=True):
            is_label = factor.labels is not None
            columns.append(
                x[:, None] == range(len(factor.labels or ())) if is_label else np.c_[x, x - was]
            )
        return torch.tensor(np.hstack(columns), dtype=torch.float32)

    @torch.no_grad()
    def play(
        self, env: gymnasium.Env, episodes: int, seed: int, condition: Any = ()
    ) -> fb.Trajectories:
        """Greedy episodes, from the starts that ``fb.rollout`` has for this seed."""
        translator, last = (
            Translator.of(env.observation_space, env.action_space, env.get_wrapper_attr),
            [],
        )

        class Forgetful(gymnasium.Wrapper):
            def reset(self, **options: Any) -> Any:
                last.clear()
                return super().reset(**options)

        def policy(observation: Any) -> Any:
            state = translator.state(observation, env.get_wrapper_attr)
            last.append(translator.schema.translate(state[None], self.schema.states))
            x = self._inputs(last[-1], last[-2:][0], np.array([condition]))
            out = self.net((x - self.mean) / self.scale)[0]
            return translator.action(
                [out.argmax().item()] if self.schema.actions[0].labels else out.tolist()
            )

        return fb.Trajectories.from_env(Forgetful(env), policy, episodes, seed=seed)
