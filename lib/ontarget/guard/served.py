"""The guard on a server. Its procedure asks for a token at a time, so replies are fetched ahead, and kept as a tree."""

from collections.abc import Callable, Sequence
from typing import Any

from ontarget.client import Reply
from ontarget.engine.search import Candidates
from ontarget.engine.stopping import before_stop
from ontarget.guard.rewinding import Guarding
from ontarget.models.logprobs import Token, tokens_of
from ontarget.models.tokenising import Tokens

_END = 0  # the number of whichever token ends an answer
_FIRST_STRETCH = 4  # tokens asked for after a fork: most ways fail within them
_GROWTH = 3  # each further request asks for this many times the tokens since the fork

Continue = Callable[[str, int, int], Reply]  # takes the answer so far, a limit, and how many rivals to list


class ServedAnswers:
    """What a server has told of the answers to one prompt. Its tokens are texts, which we number as they come."""

    def __init__(self, continue_from: Continue, stops: Sequence[str], limit: int, is_chat: bool) -> None:
        self.continue_from = continue_from
        self.stops = stops
        self.limit = limit
        self.is_chat = is_chat
        self.pieces = [""]
        self.numbers = {"": _END}
        self.chosen: dict[Tokens, tuple[float, int]] = {}  # the token that follows each beginning
        self.rivals: dict[Tokens, Candidates] = {}
        self.rivals_asked: dict[Tokens, int] = {}
        self.since_fork: dict[Tokens, int] = {}  # for the end of each reply
        self.cut_off: set[Tokens] = set()

    def guard(self, guarding: Guarding) -> Tokens:
        """Run the guard's procedure to its end, and return its answer. A good answer takes one request."""
        rivals = max(guarding.rivals, 1)
        self._learn((), self.continue_from("", self.limit, rivals), rivals, is_last=True)
        procedure = guarding.answer()
        try:
            beginnings = next(procedure)
            while True:
                beginnings = procedure.send([self._candidates(tokens, guarding.rivals) for tokens in beginnings])
        except StopIteration as end:
            return end.value

    def read(self, tokens: Tokens) -> dict[str, Any]:
        text = self._text(tokens)
        if self.is_chat:  # a chat model may leave a blank line at the start of its turn
            text = text.lstrip()
        answer, has_stop_text = before_stop(text, self.stops)
        finish = "stop" if has_stop_text or _END in tokens[-1:] else "length"
        return {"answer": answer, "token_ids": None, "finish": finish}

    def is_over(self, tokens: Tokens) -> bool:
        return len(tokens) >= self.limit or tokens in self.cut_off or self.read(tokens)["finish"] == "stop"

    def with_stop_token(self, tokens: Tokens) -> Tokens:
        return (*tokens, _END)

    def _text(self, tokens: Tokens) -> str:
        return "".join(self.pieces[token] for token in tokens)

    def _candidates(self, tokens: Tokens, rivals: int) -> Candidates:
        """Return the token that follows a beginning, and then as many rivals as are wanted."""
        rivals = max(rivals, 1)
        if self.rivals_asked.get(tokens, 0) < rivals:
            room = self.limit - len(tokens)
            stretch = 0 if tokens in self.chosen else _GROWTH * self.since_fork.get(tokens, 0)
            length = min(room, max(_FIRST_STRETCH, stretch))
            self._learn(tokens, self.continue_from(self._text(tokens), length, rivals), rivals, is_last=length == room)
        return [self.chosen[tokens], *self.rivals[tokens]]

    def _learn(self, beginning: Tokens, reply: Reply, rivals: int, is_last: bool) -> None:
        """Add a reply to the tree. A token that was chosen stays, as a second sample must not replace the first."""
        steps = tokens_of(reply)
        if reply.finish != "stop" and not is_last:
            while len(steps) > 1 and steps[-1].text.isspace():
                steps.pop()  # a chat template may trim the text to go on from
        tokens = beginning
        for step in steps or [Token("", 0.0)]:
            number = self._number(step.text)
            self.chosen.setdefault(tokens, (step.logp, number))
            if self.rivals_asked.get(tokens, 0) < rivals:
                self.rivals_asked[tokens] = rivals
                self.rivals[tokens] = [(logp, self._number(text)) for text, logp in step.rivals]
            tokens = (*tokens, number)
        self.since_fork[tokens] = self.since_fork.get(beginning, 0) + len(steps)
        if is_last and reply.finish != "stop":
            self.cut_off.add(tokens)

    def _number(self, piece: str) -> int:
        if piece not in self.numbers:
            self.numbers[piece] = len(self.pieces)
            self.pieces.append(piece)
        return self.numbers[piece]
