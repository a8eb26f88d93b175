"""Continues each text through `gpt2 serve`, with all the calls in flight at once."""

import argparse
import asyncio

from tokenizers import Tokenizer

import accel


async def complete(client: accel.Client, tokenizer: Tokenizer, text: str, tokens: int) -> str:
    prompt = client.context.tensor(tokenizer.encode(text).ids, "int64")
    reply = await client.acall({"prompt": prompt, "tokens": client.context.tensor(tokens, "int64")})
    return text + str(tokenizer.decode(reply.tolist()))


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("texts", nargs="+")
    parser.add_argument("--tokens", type=int, default=20)
    parser.add_argument("--service", default="gpt2")
    given = parser.parse_args()
    tokenizer = Tokenizer.from_file(given.tokenizer)
    with accel.open(given.domain) as ctx, ctx.client(given.service) as client:
        calls = (complete(client, tokenizer, text, given.tokens) for text in given.texts)
        print(*await asyncio.gather(*calls), sep="\n")


if __name__ == "__main__":
    asyncio.run(main())
