# Users' text, cleaned and typed as `ec2secrets publish` does it.
locals {
  types = {
    "#!"                    = "text/x-shellscript"
    "#cloud-boothook"       = "text/cloud-boothook"
    "#cloud-config-archive" = "text/cloud-config-archive"
    "#cloud-config-jsonp"   = "text/cloud-config-jsonp"
    "#cloud-config"         = "text/cloud-config"
    "#include-once"         = "text/x-include-once-url"
    "#include"              = "text/x-include-url"
    "#part-handler"         = "text/part-handler"
    "## template: jinja"    = "text/jinja2"
  }
  marker      = "(?i)^\\s*(${join("|", reverse(keys(local.types)))})" # the longer of two comes first
  mime        = "(?i)^\\s*(From .*\\n)?([a-z][\\w-]*:.*\\n([ \\t].*\\n)*)*?(content-type|mime-version):"
  node_config = "(?m)^apiVersion: *[\"']?node\\.eks\\.aws/"
  marked_line = "(?m)^(${join("|", keys(local.types))})"
  lone_cr     = "^\\s*[^\\n]*\\r[^\\n]"
  crlf        = "^[^\\n]*\\r\\n"

  # A MIME document keeps its line ends: the node cleans each part by that part's first line.
  unmarked = trimprefix(var.content, "\uFEFF")
  is_mime  = length(regexall(local.mime, local.unmarked)) > 0
  content  = length(regexall(local.crlf, local.unmarked)) > 0 && !local.is_mime ? replace(local.unmarked, "\r\n", "\n") : local.unmarked

  # A NodeConfig has no first line of its own, and a script may quote one.
  is_node_config = length(regexall(local.node_config, local.content)) > 0 && length(regexall(local.marked_line, local.content)) == 0
  has_type       = local.is_mime || local.is_node_config || length(regexall(local.marker, local.content)) > 0

  public_texts = [
    for text in [for part in var.public_parts : trimprefix(part, "\uFEFF")] :
    length(regexall(local.crlf, text)) > 0 ? replace(text, "\r\n", "\n") : text
  ]
  public_types = [
    for text in local.public_texts : try(
      local.types[lower(regex(local.marker, text)[0])],
      length(regexall(local.node_config, text)) > 0 && length(regexall("${local.mime}|${local.marked_line}", text)) == 0 ? "application/node.eks.aws" : "",
    )
  ]
}
