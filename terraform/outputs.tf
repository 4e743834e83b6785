output "user_data" {
  description = "The stub in base64, for a launch template's user_data or an instance's user_data_base64."
  value       = base64encode(local.stub)

  precondition {
    condition     = local.loader_problem == ""
    error_message = local.loader_problem
  }
  precondition {
    condition     = local.settings_problem == ""
    error_message = local.settings_problem
  }
  precondition {
    condition     = local.logged_part_problem == ""
    error_message = local.logged_part_problem
  }
  precondition {
    condition     = local.public_problems == ""
    error_message = local.public_problems
  }
  # The stub's exact size is known only at apply. This catches a clear excess when planning.
  precondition {
    condition     = local.known_bytes <= 15500
    error_message = "public_parts, references, files and chunks put the stub over EC2's limit of 16,384 bytes. Use fewer references or chunks, or move some parts into content. Leave keep = true if several nodes boot from it."
  }
  precondition {
    condition     = local.stub_bytes <= 16384
    error_message = "The stub is over EC2's limit of 16,384 bytes. Use fewer references, or move parts from public_parts into content. Leave keep = true if several nodes boot from it."
  }
}

output "stub" {
  description = "The stub as plain text, for an instance's user_data or an EC2NodeClass's userData."
  value       = local.stub
}

output "part" {
  description = "The whole stub as one {content_type, content}, for a part of a cloudinit_config. Any public parts are nested in it, where nodeadm cannot see a NodeConfig."
  value       = length(local.public_parts) == 0 ? local.boothook : local.multipart
}

output "parts" {
  description = "The public parts and then the stub's own, each a {content_type, content}, for cloudinit_pre_nodeadm."
  value       = local.parts
}

output "iam_policy" {
  description = "The least IAM policy for the node's role, as JSON. It covers the chunks, the references and any loader's code."
  value       = jsonencode({ Version = "2012-10-17", Statement = local.statements })
}

output "prefix" {
  description = "How the names of the current chunks begin."
  value       = local.prefix
}
