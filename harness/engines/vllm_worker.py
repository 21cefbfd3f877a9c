"""The child process that holds vLLM. It answers a line of JSON with a line, and ends when its input does."""

import json
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any


def answers(arguments: dict[str, Any]) -> Iterator[list[dict[str, Any]]]:
    from vllm import LLM, SamplingParams, TokensPrompt
    from vllm.sampling_params import StructuredOutputsParams

    def sampling(regex: str | None = None, **settings: Any) -> Any:
        constraint = StructuredOutputsParams(regex=regex) if regex else None
        return SamplingParams(structured_outputs=constraint, **settings)

    def answer(output: Any, settings: Any) -> dict[str, Any]:
        scored = settings.logprob_token_ids
        logprob = output.logprobs[0][scored[0]].logprob if scored else None
        return {"tokens": list(output.token_ids), "finish": output.finish_reason, "logprob": logprob}

    llm = LLM(**arguments, use_tqdm_on_load=False)
    for line in sys.stdin:
        requests = json.loads(line)
        prompts = [TokensPrompt(prompt_token_ids=tokens) for tokens, _ in requests]
        settings = [sampling(**each) for _, each in requests]
        results = llm.generate(prompts, settings, use_tqdm=False)
        yield [answer(result.outputs[0], each) for result, each in zip(results, settings, strict=True)]


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    with os.fdopen(os.dup(1), "w") as replies:
        os.dup2(2, 1)  # whatever vLLM prints is progress
        try:
            for outputs in answers(json.loads(sys.argv[1])):
                print(json.dumps({"outputs": outputs}), file=replies, flush=True)
        except Exception as error:
            print(json.dumps({"error": f"{type(error).__name__}: {error}"}), file=replies, flush=True)


if __name__ == "__main__":
    main()
