# Read each line as the node does. No message quotes a line, which may be a payload's.
locals {
  # Words are split as Python's shlex does it. A word is a run of these pieces.
  single_quoted = "'([^']*)'"
  double_quoted = "\"((?:\\\\.|[^\"\\\\])*)\""
  escaped       = "\\\\(.)"
  bare          = "([^ \\t\\r'\"\\\\]+)"
  piece         = "${local.single_quoted}|${local.double_quoted}|${local.escaped}|${local.bare}"

  words = [
    for item in local.found : [
      for word in regexall("((?:${local.piece})+)", item.rest) : join("", [
        for groups in regexall(local.piece, word[0]) :
        groups[1] == null ? join("", compact(groups)) : replace(groups[1], "/\\\\([\"\\\\])/", "$1")
      ])
    ]
  ]
  pairs = [
    for words in local.words : [
      for place, word in words : regex("^(?P<field>[^=]*)=?(?P<value>.*)", word) if place > 0
    ]
  ]
  fields = [for pairs in local.pairs : merge({}, [for pair in pairs : { (pair.field) = pair.value }]...)]
  references = [
    for n, fields in local.fields : {
      name      = try(local.words[n][0], "")
      secret    = lookup(fields, "secret", "")
      parameter = lookup(fields, "parameter", "")
      key       = lookup(fields, "key", "")
      stage     = lookup(fields, "stage", "")
    }
  ]
  unique = distinct(local.references)

  field_names = ["secret", "parameter", "key", "stage"]
  printable   = "^[\\pL\\pM\\pN\\pP\\pS ]+$"
  arn_middle  = "[a-z]{2,8}(?:-[a-z]{1,16}){1,3}-\\d{1,2}:\\d{12}" # a region and an account
  secret      = "^(?:arn:aws[a-z-]*:secretsmanager:${local.arn_middle}:secret:)?[\\w/+=.@!-]{1,519}$"
  parameter   = "^(?:arn:aws[a-z-]*:ssm:${local.arn_middle}:parameter/)?[\\w/.-]{1,1000}(?::[\\w.-]{1,100})?$"

  by_name = { for reference in local.references : reference.name => reference... }
  flaws = [
    for n, reference in local.references : compact(flatten([
      length(replace(base64encode(local.found[n].rest), "=", "")) * 3 / 4 >= 4097
      ? "is over the limit of 4,096 bytes" : "",

      can(regex("^\\S", local.found[n].rest))
      ? "has no space after `${local.marker}`" : "",

      !can(regex("^(?:${local.piece}|[ \\t\\r])*$", local.found[n].rest))
      ? "has an unclosed quote, or ends in a backslash" : "",

      !can(regex("^[\\w-][\\w.-]{0,254}$", reference.name))
      ? "needs a file name first: letters, digits and ._- with no leading dot" : "",

      [
        for place, pair in local.pairs[n] :
        !contains(local.field_names, pair.field) ? "has an unknown field; the fields are ${join(", ", local.field_names)}" :
        index(local.pairs[n][*].field, pair.field) < place ? "has ${pair.field}= twice" :
        !can(regex(local.printable, pair.value)) ? "has no printable value after ${pair.field}=" : ""
      ],

      length(compact([reference.secret, reference.parameter])) != 1
      ? "needs exactly one source: secret= or parameter=" : "",

      reference.secret != "" && !can(regex(local.secret, reference.secret))
      ? "has a secret= that is neither a secret's name nor its ARN" : "",

      reference.parameter != "" && (!can(regex(local.parameter, reference.parameter)) || can(regex("^arn:[^:]*$", reference.parameter)))
      ? "has a parameter= that is neither a parameter's name nor its ARN" : "",

      reference.parameter != "" && reference.stage != ""
      ? "has stage=, which is for secrets; a parameter takes :version or :label" : "",

      local.by_name[reference.name][0] != reference
      ? "gives the name ${reference.name} to a second source" : "",
    ]))
  ]

  line_problems = [
    for n, item in local.found : format(
      "The reference on line %d of %s %s.",
      index(split("\n", local.searched[item.text_number].text), item.line) + 1,
      local.searched[item.text_number].where,
      local.flaws[n][0],
    ) if length(local.flaws[n]) > 0
  ]
  problems = nonsensitive(sensitive(join("\n", compact(concat(
    local.hidden_problems,
    local.line_problems,
    [length(local.unique) > 100 ? "The user-data is over the limit of 100 references." : ""],
  )))))
}
