# The roles that cluster.yaml names, as a CloudFormation template. Ray's own give the head no right
# to look up an image or to pass a role on, and give the workers none at all.
Resources:
  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: tables-and-runs
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # Narrow Resource to your own buckets.
              - Effect: Allow
                Action: ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:ListBucket",
                         "s3:GetBucketLocation", "s3:AbortMultipartUpload"]
                Resource: "*"
  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}
      Policies:
        - PolicyName: launch-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - {Effect: Allow, Action: ["ec2:*", "s3:*"], Resource: "*"}
              - {Effect: Allow, Action: "ssm:GetParameters", Resource: "arn:aws:ssm:*::parameter/aws/service/*"}
              - {Effect: Allow, Action: "iam:PassRole", Resource: {"Fn::GetAtt": [WorkerRole, Arn]}}
  Worker:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: raysst-worker, Roles: [{Ref: WorkerRole}]}
  Head:
    Type: AWS::IAM::InstanceProfile
    Properties: {InstanceProfileName: raysst-head, Roles: [{Ref: HeadRole}]}
