"""The smallest manifests that can differ."""

from isoline.identity import Ref


def service(name, port=80):
    return f"apiVersion: v1\nkind: Service\nmetadata:\n  name: {name}\nspec:\n  ports:\n  - port: {port}\n"


def ref(name):
    return Ref("Service", "default", name)


def ports(objects):
    return {key.name: each and each.spec.ports[0].port for key, each in objects.items()}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path
