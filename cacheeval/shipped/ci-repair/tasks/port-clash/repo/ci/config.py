"""What must hold across all service definitions before a deployment."""

from fleet.definition import parse

FEWEST_SERVICES = 26


def problems():
    services = {path: parse(read(path)) for path in files("services", ".conf")}
    names = {service["name"] for service in services.values()}
    if len(names) < FEWEST_SERVICES:
        yield f"only {len(names)} services are defined, and {FEWEST_SERVICES} are in production"
    owners = {}
    for path, service in services.items():
        name, port = service["name"], service["port"]
        print(f"{name:<12} port {port}  {service['replicas']} x {service['memory_mb']:>4} MB  team {service['team']}")
        if owners.setdefault(port, name) != name:
            yield f"{path}: port {port} already belongs to {owners[port]}"
        for needed in service["needs"]:
            if needed not in names:
                yield f"{path}: needs {needed}, which is not a service"
