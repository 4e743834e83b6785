# The least that a node needs to read the references, and any loader's code.
locals {
  partitions = {
    "cn-"      = "aws-cn"
    "us-gov-"  = "aws-us-gov"
    "us-iso-"  = "aws-iso"
    "us-isob-" = "aws-iso-b"
    "eu-isoe-" = "aws-iso-e"
    "us-isof-" = "aws-iso-f"
    "eusc-"    = "aws-eusc"
  }
  region           = coalesce(var.region, "*")
  region_partition = one([for start, name in local.partitions : name if startswith(local.region, start)])
  partition        = coalesce(var.partition, local.region_partition, "aws")

  sources = {
    for field in ["secret", "parameter", "path"] : field => [
      for reference in local.unique :
      replace(replace(reference[field], "{instance_id}", "i-*"), "{region}", local.region) if reference[field] != ""
    ]
  }

  # AWS ends a secret's ARN with six random characters, which a reference may leave out.
  # Six that read as a word (config, Config, CONFIG or prod01) may be those, or the name's own end.
  suffix = "-[A-Za-z0-9]{6}$"
  word   = "-([A-Z]?[a-z0-9]+|[A-Z0-9]+)$"
  secret_arns = flatten([
    for id in local.sources.secret :
    !startswith(id, "arn:") ? ["arn:${local.partition}:secretsmanager:${local.region}:*:secret:${id}-??????"] :
    !can(regex(local.suffix, id)) ? ["${id}-??????"] :
    can(regex(local.word, id)) ? [id, "${id}-??????"] : [id]
  ])

  # A policy names a parameter without its :version or :label.
  parameters = [for id in local.sources.parameter : replace(id, "/:[\\w.*-]+$/", "")]
  parameter_arns = [
    for id in local.parameters :
    startswith(id, "arn:") ? id : "arn:${local.partition}:ssm:${local.region}:*:parameter/${replace(id, "/^/+/", "")}"
  ]

  # IAM judges the path as the node sends it, with no last slash, and not what is below it.
  path_arns = [for path in local.sources.path : "arn:${local.partition}:ssm:${local.region}:*:parameter${trimsuffix(path, "/")}"]

  arns_by_action = {
    "secretsmanager:GetSecretValue" = local.secret_arns
    "ssm:GetParameter"              = local.parameter_arns
    "ssm:GetParametersByPath"       = local.path_arns
  }
  reading_statements = [
    for action, arns in local.arns_by_action :
    { Effect = "Allow", Action = [action], Resource = distinct(arns) } if length(arns) > 0
  ]
  statements = concat(local.reading_statements, local.code_statements)
}
