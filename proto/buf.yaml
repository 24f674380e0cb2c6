version: v2
lint:
  use: [STANDARD]
breaking:
  use: [FILE, FIELD_NO_DELETE_UNLESS_NUMBER_RESERVED]
  # No client sees the internal API, and stored records need only their numbers and types.
  ignore_only:
    FIELD_NO_DELETE: [afterword/internal]
    FIELD_SAME_JSON_NAME: [afterword/internal]
    FIELD_SAME_NAME: [afterword/internal]
