"""manifest_schema.py FILE...: checks manifests against the models of Kubernetes' own client.

Prints each unknown field, wrong type and missing field, and fails if there is one. It makes no
client and no connection.
"""

import re
import sys

import yaml
from kubernetes.client import models

# The last is a quantity, or a port's name or number.
SCALARS = {"str": (str,), "int": (int,), "bool": (bool,), "object": (str, int)}


def is_required(model, attribute):
    """A model's setter refuses None for a required field."""
    instance = model.__new__(model)
    instance.local_vars_configuration = type("Settings", (), {"client_side_validation": True})
    try:
        setattr(instance, attribute, None)
    except ValueError:
        return True
    return False


def mistakes(value, kind, path):
    items = re.fullmatch(r"list\[(.*)\]", kind)
    entries = re.fullmatch(r"dict\(str, (.*)\)", kind)
    if type(value) not in SCALARS.get(kind, (list,) if items else (dict,)):
        yield f"{path}: is not of the type {kind}"
    elif items:
        for index, item in enumerate(value):
            yield from mistakes(item, items[1], f"{path}[{index}]")
    elif entries:
        for key, item in value.items():
            yield from mistakes(item, entries[1], f"{path}.{key}")
    elif kind not in SCALARS:
        model = getattr(models, kind)
        attributes = {field: attribute for attribute, field in model.attribute_map.items()}
        for field in value.keys() - attributes.keys():
            yield f"{path}.{field}: {kind} has no such field"
        for field, attribute in attributes.items():
            if field in value:
                yield from mistakes(value[field], model.openapi_types[attribute], f"{path}.{field}")
            elif is_required(model, attribute):
                yield f"{path}.{field}: is required"


def check(document):
    group, _, version = document["apiVersion"].rpartition("/")
    kind = version.capitalize() + document["kind"]
    api = f"{group.capitalize() or 'Core'}{version.capitalize()}Api"
    methods = dir(getattr(sys.modules["kubernetes.client"], api, None))
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", document["kind"]).lower()
    if f"create_{name}" in methods or f"create_namespaced_{name}" in methods:
        return list(mistakes(document, kind, document["kind"]))
    return [f"{document['kind']}: {document['apiVersion']} has no such kind"]


def main():
    found, count = [], 0
    for path in sys.argv[1:]:
        with open(path) as file:
            for document in yaml.safe_load_all(file):
                found += check(document)
                count += 1
    print("\n".join(found) or f"{count} objects are valid")
    return bool(found)


sys.exit(main())
