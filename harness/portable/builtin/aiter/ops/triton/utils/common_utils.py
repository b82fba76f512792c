import json

serialize_dict, deserialize_str = json.dumps, json.loads
