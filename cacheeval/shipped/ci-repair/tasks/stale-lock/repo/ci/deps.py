"""The lock must pin usable releases that meet our requirements and each other's."""


def lines(path):
    stripped = (line.partition("#")[0].strip() for line in read(path).splitlines())
    return [line for line in stripped if line]


def numbers(release):
    return tuple(map(int, [*release.split("."), "0", "0"][:3]))


def satisfies(release, bounds):
    for bound in bounds.split(","):
        reached = numbers(release) >= numbers(bound.lstrip("<>="))
        if reached != bound.startswith(">="):
            return False
    return True


def problems():
    locked = dict(line.split("==") for line in lines("requirements.lock"))
    index = {(name, release): rest for name, release, *rest in map(str.split, lines("vendor/index.txt"))}
    wanted = [("requirements.in", line) for line in lines("requirements.in")]
    for name, release in locked.items():
        state, *requirements = index.get((name, release), ["not in the index"])
        wanted += [(f"{name} {release}", requirement) for requirement in requirements]
        if state != "ok":
            yield f"error: {name} {release} is {state}"
    for who, requirement in wanted:
        name = requirement.partition(">=")[0]
        met = name in locked and satisfies(locked[name], requirement.removeprefix(name))
        print(f"{who:<18} -> {requirement:<24} locked {locked.get(name, 'nothing'):<8} {'ok' if met else 'CONFLICT'}")
        if not met:
            yield f"error: {who} needs {requirement}, which the lock does not satisfy"
