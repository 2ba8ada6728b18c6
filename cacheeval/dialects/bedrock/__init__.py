"""Amazon Bedrock's two APIs."""
