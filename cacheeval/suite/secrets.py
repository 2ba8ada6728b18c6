"""Keeps secrets out of versions, which are stored and shown.

A model provider's key becomes `{key}`, the trial's dummy. Any other secret becomes `{secret:NAME}`, which
`reveal` fills from that variable. One that is in no variable is given a name, and is held in memory only.
"""

import hashlib
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from cacheeval.core.errors import InputError
from cacheeval.suite.model import Suite, Version

PROVIDER_KEY = re.compile(
    r"(ANTHROPIC|CLAUDE|OPENAI|CODEX|AZURE|GEMINI|GOOGLE|VERTEX|OPENROUTER|LITELLM|VLLM|SGLANG|LLAMA"
    r"|DEEPSEEK|MISTRAL|GROQ|XAI|TOGETHER|FIREWORKS|CEREBRAS|MOONSHOT|PERPLEXITY|COHERE|NOVITA|ZAI|DASHSCOPE"
    r"|VOYAGE|JINA)_(\w+_)?(KEY|TOKEN)"
    r"|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|BEARER_TOKEN_BEDROCK)"
    r"|GOOGLE_APPLICATION_CREDENTIALS|CO_API_KEY|PROVIDER_\w+_(KEY|TOKEN)"
)
"""The variables that hold a provider's key."""

REDACTED = "[redacted]"
_DUMMY = "{key}"
_UNNAMED = "CACHEEVAL_SECRET_"
SHORTEST_SECRET = 12
"""A placeholder such as `x` or `none` is no secret, and blanking it would damage other text."""
"""A shorter value could be an ordinary word, so it is found only beside a name that says what it is."""

_REFERENCE = re.compile(r"\{secret:(\w+)\}")
_PROVIDER_SHAPE = r"(?:sk-(?:ant|proj|svcacct|or)-|gsk_|xai-(?=\w{40}))[\w-]{16,}"
_SHAPE = re.compile(
    rf"(?<![A-Za-z0-9])(?:{_PROVIDER_SHAPE}|sk-(?=[\w-]{{0,99}}\d)[\w-]{{20,}}|AIza[\w-]{{30,}}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]|github_pat|hf|npm|[sr]k_live|[sr]k_test)_(?=\w{0,99}[A-Z\d])[A-Za-z\d]{20}\w*"
    r"|(?:glpat|xox[a-z]|tvly|pplx)-[\w-]{20,}|eyJ[\w-]{10,999}+\.eyJ[\w-]++\.[\w-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[^-]|-(?!----))*+-----END [A-Z ]*PRIVATE KEY-----"
)
_KINDS = r"(?:key|token|secret|passw(?:or)?d|passphrase|credentials?|auth|[_-]pass|[_-]pat)(?:_?\d)?"
_NAME = re.compile(rf"(?<![\w.-])[\w.-]{{0,60}}?{_KINDS}", re.IGNORECASE)
_VALUE = r"""(?P<value>(?<=")[^"\n]++(?=")|(?<=')[^'\n]++(?=')|(?:\{\w+\}|[^\s"'\\,;&)}\]])++)"""
_BESIDE_A_NAME = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<name>\b(?:Bearer|Authorization: *(?:Basic|Token))) +{_VALUE}",
        r"(?P<name>://)[^\s/:@]*+:(?P<value>[^\s/@]++)@",
        rf"""(?P<name>(?=--){_NAME.pattern})(?:["'],\s*| +)["']?{_VALUE}""",
        rf"""(?<!\{{(?=secret:))(?P<name>{_NAME.pattern})\\?["']? *[=:] *\\?["']?{_VALUE}""",
    )
)
_STANDS_FOR_ONE = re.compile(
    r"^(?:[~.]*/[\w.-]+(?:/[\w.-]*)*$|--|[A-Z]+(?:_[A-Z\d]+)+$)|^\$[\w{(]|\{[a-z]+[}:]"
)
"""A path, the next option, a variable's name or a placeholder."""

_held: dict[str, str] = {}


def conceal(text: str, name: str = "", key_env: str | None = None, *, dummy: bool = True) -> str:
    """`name` is the option or variable whose value this is. Without `dummy`, a provider's key is held too."""

    def stand_in(value: str, name: str = "") -> str:
        variable = next((each for each in sorted(os.environ) if os.environ[each] == value), None)
        is_providers = value in _provider_keys(key_env) or re.fullmatch(_PROVIDER_SHAPE, value)
        if dummy and (is_providers or (name == "--api-key" and not variable)):
            return _DUMMY
        if is_providers or not (variable and re.fullmatch(r"\w+", variable)):
            _held[variable := _name_for(value)] = value
        return f"{{secret:{variable}}}"

    def beside_a_name(found: re.Match[str]) -> str:
        if not _is_secret(found["name"], found["value"]):
            return found[0]
        start, end = (at - found.start() for at in found.span("value"))
        return found[0][:start] + stand_in(found["value"], found["name"]) + found[0][end:]

    if len(text) >= SHORTEST_SECRET:  # Most words are shorter, and searching the environment is slow.
        known = sorted(dict.fromkeys((_held | _secret_variables()).values()), key=len, reverse=True)
        for value in (*_provider_keys(key_env), *known):
            if len(value) >= SHORTEST_SECRET and value in text:
                text = text.replace(value, stand_in(value))
    text = _SHAPE.sub(lambda found: stand_in(found[0]), text)
    if _NAME.fullmatch(name) and _is_secret(name, text):
        return stand_in(text, name)
    for pattern in _BESIDE_A_NAME:
        text = pattern.sub(beside_a_name, text)
    return text


def redactor(key_env: str | None = None) -> Callable[[str], str]:
    """For text that is data, where a name such as `key` says nothing: known values and shapes alone."""
    known = {*_provider_keys(key_env), *_held.values(), *_secret_variables().values()}
    values = sorted((value for value in known if len(value) >= SHORTEST_SECRET), key=len, reverse=True)

    def redact(text: str) -> str:
        for value in values:
            text = text.replace(value, REDACTED)
        return _SHAPE.sub(REDACTED, text)

    return redact


def conceal_words(words: Sequence[str], key_env: str | None = None) -> list[str]:
    """A command's arguments."""
    concealed = []
    for before, word in zip(["", *words], words, strict=False):
        if joined := re.fullmatch(r"(--?[\w.-]+)=(.*)", word, re.DOTALL):
            concealed.append(f"{joined[1]}={conceal(joined[2], joined[1], key_env)}")
        else:
            concealed.append(conceal(word, before if before.startswith("-") else "", key_env))
    return concealed


def conceal_command(command: str, key_env: str | None = None) -> str:
    return _by_words(
        command, lambda words: conceal_words(words, key_env), lambda: conceal(command, "", key_env)
    )


def concealed_version(version: Version, key_env: str | None = None) -> Version:
    return replace(
        version,
        name=conceal_command(version.name, key_env),
        command=conceal_command(version.command, key_env),
        commands={via: conceal_command(command, key_env) for via, command in version.commands.items()},
        serve=version.serve and conceal_command(version.serve, key_env),
        helpers={name: conceal_command(command, key_env) for name, command in version.helpers.items()},
        request=version.request
        and version.request.with_texts(lambda text, name: conceal(text, name, key_env)),
        env=_concealed_env(version.env, key_env),
        files={path: conceal(text, "", key_env) for path, text in version.files.items()},
        # A setup has no gateway, so a dummy would be of no use to it.
        setup=version.setup and conceal(version.setup, "", key_env, dummy=False),
    )


def concealed_suite(suite: Suite) -> Suite:
    key_env = suite.provider.key_env
    versions = [concealed_version(version, key_env) for version in suite.versions.values()]
    if len({version.name for version in versions}) < len(versions):
        raise InputError("two versions' names differ only in a key; give them other names", suite.folder)
    return replace(
        suite,
        versions={version.name: version for version in versions},
        old=suite.old and conceal_command(suite.old, key_env),
        new=suite.new and conceal_command(suite.new, key_env),
        env=_concealed_env(suite.env, key_env),
        tasks=tuple(replace(task, env=_concealed_env(task.env, key_env)) for task in suite.tasks),
    )


def reveal(text: str, key_env: str | None = None) -> str:
    """No reference brings a provider's key out of the environment."""

    def value_of(found: re.Match[str]) -> str:
        name = found[1]
        if name in _held:
            return _held[name]
        if not (value := os.environ.get(name)):
            fix = f"set {name}" + " to the secret that was written there" * name.startswith(_UNNAMED)
            raise InputError(f"a version uses {found[0]}, and secrets are never stored: {fix}")
        for key in _provider_keys(key_env):
            value = value.replace(key, _DUMMY)
        return value

    return _REFERENCE.sub(value_of, text)


def revealed_version(version: Version, key_env: str | None = None) -> Version:
    """What a trial starts. Its name, and its setup, which has run by then, stay as they are shown."""

    def command(text: str) -> str:
        return _by_words(text, lambda words: [reveal(word, key_env) for word in words], lambda: text)

    return replace(
        version,
        command=command(version.command),
        commands={via: command(text) for via, text in version.commands.items()},
        serve=version.serve and command(version.serve),
        helpers={name: command(text) for name, text in version.helpers.items()},
        request=version.request and version.request.with_texts(lambda text, _: reveal(text, key_env)),
        env={name: reveal(text, key_env) for name, text in version.env.items()},
        files={path: reveal(text, key_env) for path, text in version.files.items()},
    )


def unnamed_in(text: str) -> list[str]:
    """The variables that another process would need set, for secrets that were in none."""
    return sorted({name for name in _REFERENCE.findall(text) if name in _held and name not in os.environ})


def quoted(words: Iterable[str]) -> str:
    """As `shlex.join`, but a placeholder needs no quotes."""
    return " ".join(word if re.fullmatch(r"[\w@%+=:,./{}-]+", word) else shlex.quote(word) for word in words)


def _by_words(command: str, change: Callable[[list[str]], list[str]], unsplit: Callable[[], str]) -> str:
    """Word by word, so that a secret's quotes and spaces neither hide it nor split it."""
    try:
        words = shlex.split(command)
    except ValueError:
        return unsplit()
    return command if (changed := change(words)) == words else quoted(changed)


def _concealed_env(env: Mapping[str, str], key_env: str | None) -> dict[str, str]:
    return {name: conceal(text, name, key_env) for name, text in env.items()}


def _is_secret(name: str, value: str) -> bool:
    if _STANDS_FOR_ONE.search(value) or re.search(r"cache|\A--no-", name, re.IGNORECASE):
        return False
    if name == "://" or "pass" in name.lower():
        return len(value) >= 4 and value.lower() not in ("true", "false", "none", "null")
    # `--key`, `auth` and `token` also name settings, whose values are words.
    is_certain = re.search(r"api.?key|secret|[_-]token", name, re.IGNORECASE)
    has_digit = re.search(r"\d", value)
    return " " not in value and len(value) >= (8 if has_digit else SHORTEST_SECRET if is_certain else 20)


def _provider_keys(key_env: str | None) -> list[str]:
    named = (name for name in os.environ if name == key_env or PROVIDER_KEY.fullmatch(name))
    # That one holds a path.
    keys = (os.environ[name].strip() for name in named if name != "GOOGLE_APPLICATION_CREDENTIALS")
    return sorted((key for key in keys if len(key) >= SHORTEST_SECRET), key=len, reverse=True)


def _secret_variables() -> dict[str, str]:
    return _secret_among(tuple(os.environ.items()))


@cache
def _secret_among(variables: tuple[tuple[str, str], ...]) -> dict[str, str]:
    return {
        name: value
        for name, value in variables
        if (_NAME.fullmatch(name) and _is_secret(name, value)) or re.match(r"[\w+]+://[^/@:]*:[^/@]+@", value)
    }


@cache
def _name_for(value: str) -> str:
    """The same in every process. The digest is short and slow, to hinder guessing a password from it."""
    digest = hashlib.scrypt(value.encode(errors="replace"), salt=b"cacheeval", n=2**12, r=8, p=1, dklen=3)
    return _UNNAMED + digest.hex().upper()
