variable "content" {
  description = "The secret user-data: a script, cloud-config, a NodeConfig or a MIME document."
  type        = string
  sensitive   = true
  nullable    = false
}

variable "public_parts" {
  description = "Parts for the stub itself, which anything on the node can read: scripts, cloud-config or NodeConfigs. They come before the content."
  type        = list(string)
  default     = []
  nullable    = false
}

variable "secrets" {
  description = "Existing secrets for the node to fetch, by file name, as in modules/user-data."
  type        = map(map(string))
  default     = {}
  nullable    = false
}

variable "files" {
  description = "A list of files to write and keep current, as in modules/user-data. It is public, templates included."
  type        = any
  default     = []
  nullable    = false
}

variable "services" {
  description = "What each systemd unit needs before it starts, as in modules/user-data."
  type        = any
  default     = {}
  nullable    = false
}

variable "refresh" {
  description = "How often the node fetches its secrets again, such as 1h. By default it does so only when it boots."
  type        = string
  default     = null
}

variable "settings" {
  description = "The node's settings, such as { offline_boot = true }. They are public."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "stock_image" {
  description = "Whether the image may lack ec2secrets. If so, the module stores its code in Secrets Manager, and adds the loader."
  type        = bool
  default     = false
  nullable    = false
}

variable "loader" {
  description = "In place of stock_image: what `ec2secrets loader --part` printed, for the provider's region."
  type        = string
  default     = null

  validation {
    condition     = var.loader == null || can(regex("^\uFEFF?\\s*#part-handler\\r?\\n# ec2secrets-loader", var.loader))
    error_message = "loader must be the text that `ec2secrets loader --part` prints."
  }
}

variable "chunks" {
  description = "How many secrets or parameters to cut the content into. If it is too few, the error gives the number needed."
  type        = number
  default     = 1
  nullable    = false

  validation {
    condition     = var.chunks >= 1 && var.chunks <= 1024 && floor(var.chunks) == var.chunks
    error_message = "chunks must be a whole number from 1 to 1,024."
  }
}

variable "store" {
  description = "secretsmanager or ssm."
  type        = string
  default     = "secretsmanager"
  nullable    = false

  validation {
    condition     = contains(["secretsmanager", "ssm"], var.store)
    error_message = "store must be secretsmanager or ssm."
  }
}

variable "name" {
  description = "How the chunks' names begin. A slash and a random id follow. Changing it deletes every older version of the content."
  type        = string
  default     = "ec2secrets"
  nullable    = false

  validation {
    condition     = can(regex("^[\\w.-]+(/[\\w.-]+){0,12}$", var.name)) && length(var.name) <= 400
    error_message = "name must be a path of letters, digits and _.- with no slash at either end."
  }
}

variable "keep" {
  description = "Whether nodes leave the chunks in the store. With false, only one instance can boot, and `ec2secrets sweep` may delete the chunks."
  type        = bool
  default     = true
  nullable    = false
}

variable "kms_key_arn" {
  description = "The ARN of a KMS key for the chunks. By default they use the store's AWS-managed key."
  type        = string
  default     = null

  validation {
    condition     = var.kms_key_arn == null || can(regex("^arn:[\\w-]+:kms:[\\w-]+:\\d+:key/[\\w-]+$", var.kms_key_arn))
    error_message = "kms_key_arn must be a key's ARN: an IAM policy cannot name an alias as a key."
  }
}

variable "tags" {
  description = "Tags for each chunk, and for the loader's code."
  type        = map(string)
  default     = {}
  nullable    = false
}
